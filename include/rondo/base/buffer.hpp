#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <new>
#include <rondo/base/block_cache.hpp>
#include <rondo/base/bytes.hpp>
#include <string_view>
#include <utility>

namespace rondo {

/// Owned bytes in pooled memory: added at the back and consumed from the front.
class buffer {
 public:
  /// The most that one `receive()` gives.
  static constexpr std::size_t receive_size = detail::block_cache::large_size;

  buffer() noexcept = default;
  explicit buffer(const_bytes bytes) { append(bytes); }
  buffer(buffer&& other) noexcept
      : block_(std::exchange(other.block_, nullptr)),
        capacity_(std::exchange(other.capacity_, 0)),
        begin_(std::exchange(other.begin_, 0)),
        end_(std::exchange(other.end_, 0)) {}
  buffer& operator=(buffer&& other) noexcept {
    buffer(std::move(other)).swap(*this);
    return *this;
  }
  [[gnu::always_inline]] ~buffer() {
    if (block_ != nullptr) give_back();
  }

  [[nodiscard]] const char* data() const noexcept { return block_ + begin_; }
  [[nodiscard]] std::size_t size() const noexcept { return end_ - begin_; }
  [[nodiscard]] bool empty() const noexcept { return begin_ == end_; }
  [[nodiscard]] const char* begin() const noexcept { return data(); }
  [[nodiscard]] const char* end() const noexcept { return block_ + end_; }
  [[nodiscard]] std::string_view view() const noexcept { return {data(), size()}; }
  operator std::string_view() const noexcept { return view(); }
  /// False if empty, which from `receive()` means the end of the stream.
  explicit operator bool() const noexcept { return !empty(); }

  /// Takes over the memory of `more`, if there is nothing to put it behind.
  void append(buffer&& more) {
    if (empty())
      swap(more);
    else
      append(more.view());
  }

  /// `bytes` must not lie in this buffer.
  void append(const_bytes bytes) {
    if (bytes.empty()) return;
    std::memcpy(prepare(bytes.size()).data(), bytes.data(), bytes.size());
    end_ += bytes.size();
  }

  /// Appends all of the pieces, or throws and appends none. They must not lie in this buffer.
  template <std::convertible_to<std::string_view>... Pieces>
  [[gnu::always_inline]] void append_all(const Pieces&... pieces) {
    const std::size_t count = (std::string_view(pieces).size() + ...);
    char* to = prepare(count).data();
    ((to = std::copy_n(std::string_view(pieces).data(), std::string_view(pieces).size(), to)), ...);
    end_ += count;
  }

  /// Room for at least `count` more bytes. Fill some and `commit` them.
  [[nodiscard]] mutable_bytes prepare(std::size_t count) {
    if (capacity_ - end_ < count) block_ == nullptr ? take_block(count) : grow(count);
    return {block_ + end_, capacity_ - end_};
  }
  void commit(std::size_t count) noexcept { end_ += std::min(count, capacity_ - end_); }

  /// Drops up to `count` bytes from the front.
  void consume(std::size_t count) noexcept {
    begin_ += std::min(count, size());
    if (empty()) begin_ = end_ = 0;
  }

  /// Moves small contents to a small block, so that keeping them pins no large one.
  void shrink() noexcept {
    if (size() > detail::block_cache::small_limit) return;
    try {
      *this = buffer(view());
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the large block will do.
    }
  }

 private:
  void swap(buffer& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(capacity_, other.capacity_);
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
  }

  [[gnu::noinline]] void take_block(std::size_t size) {
    if (size > detail::block_cache::small_limit) size = std::max(size, receive_size);
    block_ = static_cast<char*>(detail::thread_blocks.allocate(size));
    capacity_ = size;
  }

  // Leaving as much again free keeps the copying linear in the bytes appended.
  [[gnu::noinline]] void grow(std::size_t count) {
    buffer larger;
    larger.take_block(std::max(size() + count, 2 * size()));
    larger.end_ = view().copy(larger.block_, size());
    swap(larger);
  }

  [[gnu::noinline]] void give_back() noexcept {
    detail::thread_blocks.deallocate(block_, capacity_);
  }

  char* block_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace rondo
