#pragma once

#include <cstddef>
#include <new>
#include <rondo/base/buffer.hpp>
#include <rondo/base/result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/pulse.hpp>
#include <rondo/http/transport.hpp>
#include <string_view>
#include <system_error>
#include <utility>

namespace rondo::http::internal {

/// What has come from a connection and is not yet consumed. Several tasks may wait for more.
class inbox {
 public:
  explicit inbox(transport& source, buffer first = {}) noexcept
      : source_(&source), bytes_(std::move(first)) {}

  /// For input that has all come.
  explicit inbox(buffer all) noexcept : bytes_(std::move(all)), ended_(true) {}

  [[nodiscard]] std::string_view view() const noexcept { return bytes_.view(); }
  [[nodiscard]] bool empty() const noexcept { return bytes_.empty(); }
  void consume(std::size_t count) noexcept {
    // `await_end` may have stopped reading ahead.
    if (bytes_.size() >= buffer::receive_size) turn_.notify();
    bytes_.consume(count);
  }

  /// Consumes a head, whose bytes stay where they are until the next call.
  void consume_head(std::size_t size) noexcept {
    holds_head_ = true;
    consume(size);
  }

  /// Gives back the memory of what has been consumed, heads included.
  void trim() noexcept {
    holds_head_ = false;
    head_ = {};
    if (empty()) bytes_ = {};
  }

  /// Whether no more will come.
  [[nodiscard]] bool ended() const noexcept { return ended_; }
  /// Why, unless the peer finished in good order.
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }

  /// Waits until there may be more, or the end. Cancelling loses nothing.
  task<> fill() {
    if (receiving_) {
      co_await turn_.wait();
    } else if (!ended_) {
      const turn_guard mine(*this);
      add(co_await source_->receive());
    }
  }

  /// Reads ahead, within a bound, to see the end.
  task<> await_end() {
    while (!ended_) {
      if (bytes_.size() < buffer::receive_size)
        co_await fill();
      else
        co_await turn_.wait();
    }
  }

 private:
  class turn_guard {
   public:
    explicit turn_guard(inbox& owner) noexcept : owner_(owner) { owner_.receiving_ = true; }
    turn_guard(turn_guard&&) = delete;
    ~turn_guard() {
      owner_.receiving_ = false;
      owner_.turn_.notify();
    }

   private:
    inbox& owner_;
  };

  void add(result<buffer> received) {
    failure_ = received.error();
    ended_ = !received || received->empty();
    if (ended_) return;
    try {
      if (std::exchange(holds_head_, false)) head_ = std::exchange(bytes_, buffer(view()));
      bytes_.append(std::move(*received));
    } catch (const std::bad_alloc&) {
      // Going on after a gap could make one message pass for another.
      add(result<buffer>::failure(std::make_error_code(std::errc::not_enough_memory)));
    }
  }

  transport* source_ = nullptr;
  buffer bytes_;
  /// The block with the last head, once `bytes_` has moved on.
  buffer head_;
  pulse turn_;
  std::error_code failure_;
  bool holds_head_ = false;
  bool receiving_ = false;
  bool ended_ = false;
};

}  // namespace rondo::http::internal
