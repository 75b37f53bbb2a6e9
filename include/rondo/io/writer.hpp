#pragma once

#include <cstddef>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/sync/mutex.hpp>

namespace rondo {

/// Gathers small writes into few large ones. Concurrent writes stay whole and in await order. It
/// borrows the stream, and what is not flushed is never sent.
template <writable_stream Stream>
class writer {
 public:
  static constexpr std::size_t default_capacity = std::size_t{64} * 1024;

  explicit writer(Stream& sink, std::size_t capacity = default_capacity)
      : sink_(&sink), capacity_(capacity) {}

  /// Buffers `bytes`, after a flush if they would not fit. More than the capacity is written
  /// straight through.
  task<> write(const_bytes bytes) {
    const permit turn = co_await turns_.lock();
    if (held_.size() + bytes.size() > capacity_) co_await send_held();
    if (bytes.size() > capacity_)
      co_await sink_->write(bytes);
    else
      held_.append(bytes);
  }

  /// Sends what is buffered. If the stream has `write_some`, cancelling keeps exactly what is
  /// unsent, for the next flush.
  task<> flush() {
    const permit turn = co_await turns_.lock();
    co_await send_held();
  }

  /// Flushes, then shuts the stream down.
  task<> shutdown() {
    const permit turn = co_await turns_.lock();
    co_await send_held();
    co_await sink_->shutdown();
  }

  [[nodiscard]] std::size_t buffered() const noexcept { return held_.size(); }

 private:
  task<> send_held() {
    while (!held_.empty()) {
      std::size_t count = held_.size();
      if constexpr (requires { sink_->write_some(held_); })
        count = co_await sink_->write_some(held_);
      else
        co_await sink_->write(held_);
      held_.consume(count);
    }
    held_ = {};
  }

  Stream* sink_;
  std::size_t capacity_;
  buffer held_;
  mutex turns_;
};

}  // namespace rondo
