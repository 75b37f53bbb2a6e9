#pragma once

#include <cstddef>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/guarded_state.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/io/write_queue.hpp>
#include <rondo/sync/mutex.hpp>

namespace rondo {

namespace detail {

/// A writer's buffer and its coroutines. Each of those takes a share of it, so that the writer can
/// be destroyed while tasks await it.
template <writable_stream Stream>
class writer_state final : public ref_counted {
 public:
  using share = ref_ptr<writer_state>;

  writer_state(Stream& sink, std::size_t capacity) : held(sink), capacity_(capacity) {}

  task<> write(share /*self*/, const_bytes bytes) {
    permit turn;
    if (turns_.is_locked() || held.size() + bytes.size() > capacity_) turn = co_await turns_.lock();
    if (held.size() + bytes.size() > capacity_) co_await send_held();
    require_usable();
    if (bytes.size() > capacity_)
      co_await waits.guard(held.sink().write(bytes));
    else
      held.append(bytes.view());
  }

  task<> flush(share /*self*/) {
    const permit turn = co_await turns_.lock();
    co_await send_held();
  }

  task<> shutdown(share /*self*/) {
    const permit turn = co_await turns_.lock();
    co_await send_held();
    require_usable();
    co_await waits.guard(held.sink().shutdown());
  }

  lowlevel::write_queue<Stream> held;
  wait_scope waits;

 private:
  void require_usable() const {
    if (waits.is_closed()) throw error(errc::closed, "use a writer that was destroyed");
  }

  task<> send_held() {
    while (!held.empty()) {
      require_usable();
      co_await waits.guard(held.send_batch());
    }
  }

  std::size_t capacity_;
  mutex turns_;
};

}  // namespace detail

/// Gathers small writes into few large ones. Concurrent writes stay whole and in await order. It
/// borrows the stream, and what is not flushed is never sent. Destroying it ends its waiters with
/// `errc::closed`.
template <writable_stream Stream>
class writer {
 public:
  static constexpr std::size_t default_capacity = std::size_t{64} * 1024;

  explicit writer(Stream& sink, std::size_t capacity = default_capacity)
      : state_(detail::make_ref<detail::writer_state<Stream>>(sink, capacity)) {}

  /// Buffers `bytes`, after a flush if they would not fit. More than the capacity is written
  /// straight through.
  task<> write(const_bytes bytes) { return state_->write(state_.share(), bytes); }

  /// Sends what is buffered. If the stream has `write_some`, a failure or a cancellation keeps
  /// exactly what is unsent, for the next flush.
  task<> flush() { return state_->flush(state_.share()); }

  /// Flushes, then shuts the stream down.
  task<> shutdown() { return state_->shutdown(state_.share()); }

  [[nodiscard]] std::size_t buffered() const { return state_->held.size(); }

 private:
  detail::guarded_state<detail::writer_state<Stream>> state_;
};

}  // namespace rondo
