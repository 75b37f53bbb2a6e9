#pragma once

#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <new>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/base/result.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/job.hpp>
#include <rondo/core/notifier.hpp>
#include <rondo/core/propagate.hpp>
#include <rondo/core/task.hpp>
#include <rondo/core/yield.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/time/timeout.hpp>
#include <string_view>
#include <system_error>
#include <utility>

namespace rondo::lowlevel {

/// Bytes that wait to be written to a stream, which it borrows.
///
/// Send them in one of two ways: `co_await send_batch()`, which throws what the stream does, or in
/// the background with `flush_soon` and the `await_` members. Those keep a failure for `failure`,
/// and send nothing after it. A background write uses the queue, so while one runs, await `stop`
/// before destroying it, or name an `owner` for the write to keep alive.
template <writable_stream Sink>
class write_queue {
 public:
  /// `timeout` is for each background write.
  explicit write_queue(Sink& sink, delay timeout = forever) noexcept
      : sink_(sink), timeout_(timeout) {}

  void set_owner(std::weak_ptr<const void> owner) noexcept { owner_ = std::move(owner); }

  [[nodiscard]] Sink& sink() const noexcept { return sink_; }
  [[nodiscard]] std::size_t size() const noexcept { return sending_.size() + queued_.size(); }
  [[nodiscard]] bool empty() const noexcept { return sending_.empty() && queued_.empty(); }

  /// Adds all of the pieces, or throws and adds none.
  template <std::convertible_to<std::string_view>... Pieces>
  void append(const Pieces&... pieces) {
    queued_.append_all(pieces...);
  }

  /// Room for `count` more bytes. Fill some and `commit` them.
  [[nodiscard]] char* prepare(std::size_t count) { return queued_.prepare(count).data(); }
  void commit(std::size_t count) noexcept { queued_.commit(count); }

  /// Makes one write. If it fails or is cancelled, what is unsent stays queued, as exactly as the
  /// stream can tell.
  task<> send_batch() {
    if (sending_.empty()) sending_ = std::move(queued_);
    changed_.notify();
    if constexpr (requires { write_draining(sink_, sending_); }) {
      co_await detail::propagate(write_draining(sink_, sending_));
    } else if constexpr (requires { sink_.write_some(sending_); }) {
      const std::size_t count = co_await detail::propagate(sink_.write_some(sending_));
      sending_.consume(count);
    } else {
      co_await detail::propagate(sink_.write(sending_));
      sending_ = {};
    }
    if (sending_.empty()) sending_ = {};
  }

  /// Writes what the stream takes without waiting. True if nothing is left to do.
  [[nodiscard]] bool try_flush() { return !is_flushing_ && (failure_ || try_write()); }

  /// Sends everything, starting when the calling task next suspends, so that what it adds until
  /// then goes out in the same write.
  void flush_soon() { start_flush(true); }

  /// Sends everything, starting now.
  void flush_now() {
    if (!try_flush()) start_flush(false);
  }

  /// How much more should be added before `await_room`.
  [[nodiscard]] std::size_t room() const noexcept {
    return queued_.size() < capacity ? capacity - queued_.size() : 0;
  }

  [[nodiscard]] bool is_flushing() const noexcept { return is_flushing_; }
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }

  /// What the stream threw, if that was no `std::system_error`.
  [[nodiscard]] const std::exception_ptr& exception() const noexcept { return exception_; }

  void fail(std::error_code code) noexcept {
    if (!failure_) failure_ = code;
    changed_.notify();
  }

  // Each of these also ends at a failure.
  task<> await_room() {
    if (room() == 0) flush_now();
    while (!failure_ && room() == 0) co_await changed_.wait("wait for room to write");
  }

  task<> await_flushed() {
    flush_now();
    while (!failure_ && is_flushing_) co_await changed_.wait("wait for output to be sent");
  }

  task<> await_failure() {
    while (!failure_) co_await detail::propagate(changed_.wait("wait for a write to fail"));
  }

  /// Cancels any background write, and waits for its end. This allocates nothing
  /// and cannot be cancelled.
  [[nodiscard]] awaitable_of<void> auto stop() {
    flusher_.cancel();
    return stopped_.wait_in_cleanup(is_flushing_, "wait for a write to be cancelled");
  }

 private:
  // Somewhat less than a pooled block, so that framing and one more small message still fit in it.
  static constexpr std::size_t capacity = buffer::receive_size - 4096;

  bool try_write() {
    if constexpr (requires { sink_.try_write(queued_); }) {
      if (sending_.empty() && !queued_.empty()) queued_.consume(sink_.try_write(queued_));
    }
    return empty();
  }

  void start_flush(bool deferred) {
    if (is_flushing_ || failure_ || empty()) return;
    // The task is made here, so that a lack of memory is thrown here too.
    task<> flushing = flush(this, owner_.lock(), deferred);
    is_flushing_ = true;
    try {
      flusher_ = spawn_background(adopt, std::move(flushing));
    } catch (...) {
      is_flushing_ = false;
      throw;
    }
  }

  static task<> adopt(task<> made) noexcept { return made; }

  static task<> flush(write_queue* self, std::shared_ptr<const void> /*owner*/, bool deferred) {
    try {
      if (deferred) co_await next_tick();
      while (!self->failure_ && !self->try_write()) {
        const result<> sent = co_await as_result(with_timeout(self->timeout_, self->send_batch()));
        if (!sent) self->fail(sent.error());
      }
    } catch (const cancelled&) {
      self->fail(std::make_error_code(std::errc::operation_canceled));
    } catch (const std::bad_alloc&) {
      self->exception_ = std::current_exception();
      self->fail(std::make_error_code(std::errc::not_enough_memory));
    } catch (...) {
      self->exception_ = std::current_exception();
      self->fail(std::make_error_code(std::errc::io_error));
    }
    self->is_flushing_ = false;
    if (self->queued_.empty()) self->queued_ = {};
    self->changed_.notify();
    self->stopped_.notify();
  }

  Sink& sink_;
  delay timeout_;
  /// What a write has taken. Adding to it could move it under that write.
  buffer sending_;
  buffer queued_;
  detail::notifier changed_;
  detail::notifier stopped_;
  job<> flusher_;
  std::weak_ptr<const void> owner_;
  std::error_code failure_;
  std::exception_ptr exception_;
  bool is_flushing_ = false;
};

}  // namespace rondo::lowlevel
