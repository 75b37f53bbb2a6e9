#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <rondo/backend/ring.hpp>
#include <rondo/base/buffer.hpp>
#include <rondo/base/error.hpp>
#include <utility>

namespace rondo::detail {

/// Buffers from which the kernel picks one when data arrives, so that a waiting receive holds
/// none. A buffer that is handed on is replaced, so slow consumers never drain the supply.
///
/// The kernel takes them in turn, so each comes back cold from the processor's caches if there are
/// many. The ring therefore holds only as many as recent batches have needed.
class buffer_ring {
 public:
  static constexpr std::uint16_t group = 0;
  static constexpr std::uint16_t capacity = 128;

  explicit buffer_ring(ring& owner) {
    void* const page =
        ::mmap(nullptr, table_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) throw_errno(errno, "mmap");
    table_.reset(static_cast<io_uring_buf*>(page));
    // The kernel pins the page; a write after a fork must not move this process to a copy.
    ::madvise(page, table_size, MADV_DONTFORK);
    io_uring_buf_reg registration{};
    registration.ring_addr = reinterpret_cast<std::uintptr_t>(page);
    registration.ring_entries = capacity;
    registration.bgid = group;
    const int result = ::io_uring_register_buf_ring(owner.get(), &registration, 0);
    if (result < 0) throw_errno(-result, "io_uring buffer ring");
    for (std::uint16_t id = 0; id < capacity; ++id) vacant_[id] = id;
  }

  /// For when a receive has found no buffer.
  void deepen() noexcept {
    depth_ = peak_ = capacity;
    batches_ = 0;
  }

  /// Replaces the buffers that were taken. False if there is no memory for even one.
  [[nodiscard]] bool replenish() noexcept {
    if (taken_ > 0) note_batch();
    if (capacity - vacancies_ >= depth_) return true;
    try {
      for (; capacity - vacancies_ < depth_; --vacancies_) provide(vacant_[vacancies_ - 1]);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): fewer buffers will do.
    }
    // The first entry's spare field is the ring's tail. liburing's own helper is avoided because
    // some kernel headers give its flexible array another offset in C++ than in C.
    std::atomic_ref(table_->resv).store(tail_, std::memory_order_release);
    return vacancies_ < capacity;
  }

  /// Takes the buffer that the kernel put `count` bytes into.
  [[nodiscard]] buffer take(std::uint16_t id, std::size_t count) noexcept {
    buffer filled = std::move(buffers_[id]);
    vacant_[vacancies_++] = id;
    ++taken_;
    filled.commit(count);
    if (count <= block_cache::small_limit) keep_block(id, filled);
    return filled;
  }

 private:
  static constexpr std::size_t least_depth = 4;
  static constexpr std::size_t table_size = capacity * sizeof(io_uring_buf);

  struct unmap {
    void operator()(io_uring_buf* table) const noexcept { ::munmap(table, table_size); }
  };

  void note_batch() noexcept {
    constexpr std::size_t batches_per_review = 128;
    peak_ = std::max(peak_, std::exchange(taken_, 0));
    if (++batches_ < batches_per_review) return;
    depth_ = std::exchange(peak_, least_depth);
    batches_ = 0;
  }

  void keep_block(std::uint16_t id, buffer& filled) noexcept {
    try {
      buffers_[id] = std::exchange(filled, buffer(filled.view()));
      buffers_[id].consume(filled.size());
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the block goes along.
    }
  }

  void provide(std::uint16_t id) {
    const mutable_bytes room = buffers_[id].prepare(buffer::receive_size);
    io_uring_buf& entry = table_.get()[tail_++ % capacity];
    entry.addr = reinterpret_cast<std::uintptr_t>(room.data());
    entry.len = static_cast<std::uint32_t>(room.size());
    entry.bid = id;
  }

  std::unique_ptr<io_uring_buf, unmap> table_;
  std::array<buffer, capacity> buffers_;
  std::array<std::uint16_t, capacity> vacant_{};
  std::size_t vacancies_ = capacity;
  /// How many buffers the kernel is to have.
  std::size_t depth_ = least_depth;
  /// Those taken in this batch, and the most in one batch since `depth_` was last set.
  std::size_t taken_ = 0;
  std::size_t peak_ = least_depth;
  std::size_t batches_ = 0;
  std::uint16_t tail_ = 0;
};

}  // namespace rondo::detail
