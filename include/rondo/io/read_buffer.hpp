#pragma once

#include <cerrno>
#include <cstddef>
#include <new>
#include <rondo/base/buffer.hpp>
#include <rondo/base/error.hpp>
#include <rondo/base/result.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/notifier.hpp>
#include <rondo/core/propagate.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/stream.hpp>
#include <string_view>
#include <system_error>
#include <utility>

namespace rondo::lowlevel {

/// What has come from a stream and is not yet consumed. It borrows the stream.
///
/// Add to it in one of two ways: `add(co_await receive())`, which throws what the stream does, or
/// `co_await fill()`, which several tasks may await and which keeps a failure for `failure`.
template <readable_stream Source>
class read_buffer {
 public:
  explicit read_buffer(Source& source, buffer first = {}) noexcept
      : source_(&source), bytes_(std::move(first)) {}

  /// For input that has all come.
  explicit read_buffer(buffer all) noexcept : bytes_(std::move(all)), ended_(true) {}

  [[nodiscard]] Source& source() const noexcept { return *source_; }
  [[nodiscard]] std::string_view view() const noexcept { return bytes_.view(); }
  [[nodiscard]] std::size_t size() const noexcept { return bytes_.size(); }
  [[nodiscard]] bool empty() const noexcept { return bytes_.empty(); }

  void consume(std::size_t count) noexcept {
    // `await_end` may have stopped reading ahead.
    if (size() >= buffer::receive_size) changed_.notify();
    bytes_.consume(count);
  }

  /// Consumes bytes that stay where they are, for views of them, until the next call or `trim`.
  void consume_pinned(std::size_t count) noexcept {
    is_pinned_ = true;
    consume(count);
  }

  /// Consumes and gives everything.
  [[nodiscard]] buffer take() {
    buffer all = is_pinned_ ? buffer(view()) : std::move(bytes_);
    bytes_.consume(all.size());
    changed_.notify();
    return all;
  }

  /// Gives the block with the pinned bytes, to keep views of them valid. All must have been
  /// consumed.
  [[nodiscard]] buffer take_pinned() noexcept {
    return std::move(std::exchange(is_pinned_, false) ? bytes_ : pinned_);
  }

  /// Gives back the memory of what has been consumed, pinned or not.
  void trim() noexcept {
    is_pinned_ = false;
    pinned_ = {};
    if (empty()) bytes_ = {};
  }

  /// The stream, to read past the buffer. Throws if input has been lost.
  [[nodiscard]] Source& intact_source() const {
    if (has_gap_) detail::throw_errno(ENOMEM, "read on after input was dropped");
    return *source_;
  }

  /// Whether the next bytes are still in the stream, and nobody is reading that.
  [[nodiscard]] bool can_bypass() const noexcept {
    return empty() && !is_receiving_ && !ended_ && !has_gap_;
  }

  [[nodiscard]] awaitable_of<buffer> auto receive() { return rondo::receive(intact_source()); }

  /// False if `received` is empty, which is the end.
  bool add(buffer received) {
    if (!received) return false;
    has_gap_ = true;
    if (is_pinned_) pinned_ = std::exchange(bytes_, buffer(view()));
    is_pinned_ = false;
    bytes_.append(std::move(received));
    has_gap_ = false;
    return true;
  }

  /// Waits until there may be more, or the end. Cancelling loses nothing.
  task<> fill() {
    if (is_receiving_) {
      co_await detail::propagate(changed_.wait("wait for input"));
    } else if (!ended_) {
      const receiving_scope mine(*this);
      if constexpr (requires { source_->receive_result(); })
        add_or_end(co_await detail::propagate(intact_source().receive_result()));
      else
        add_or_end(co_await detail::propagate(as_result(receive())));
    }
  }

  /// Reads ahead, by 64 KiB at most, to see the end.
  task<> await_end() {
    while (!ended_) {
      if (size() < buffer::receive_size)
        co_await detail::propagate(fill());
      else
        co_await detail::propagate(changed_.wait("wait for input to be consumed"));
    }
  }

  /// Whether `fill` has met the end or a failure.
  [[nodiscard]] bool ended() const noexcept { return ended_; }
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }

 private:
  class receiving_scope {
   public:
    explicit receiving_scope(read_buffer& owner) noexcept : owner_(owner) {
      owner_.is_receiving_ = true;
    }
    receiving_scope(receiving_scope&&) = delete;
    ~receiving_scope() {
      owner_.is_receiving_ = false;
      owner_.changed_.notify();
    }

   private:
    read_buffer& owner_;
  };

  void add_or_end(result<buffer> received) noexcept {
    failure_ = received.error();
    ended_ = true;
    try {
      if (received) ended_ = !add(std::move(*received));
    } catch (const std::bad_alloc&) {
      failure_ = std::make_error_code(std::errc::not_enough_memory);
    }
  }

  Source* source_ = nullptr;
  buffer bytes_;
  /// The block with the pinned bytes, once `bytes_` has moved on.
  buffer pinned_;
  detail::notifier changed_;
  std::error_code failure_;
  bool is_pinned_ = false;
  bool is_receiving_ = false;
  bool ended_ = false;
  /// There was no memory to keep what the stream gave.
  bool has_gap_ = false;
};

}  // namespace rondo::lowlevel
