#pragma once

#include <exception>
#include <new>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/net/connection_errors.hpp>
#include <rondo/websocket/frame.hpp>
#include <rondo/websocket/message.hpp>
#include <string>
#include <utility>

// A connection's awaits, as its state sees them.

namespace rondo::websocket::internal {

/// An await that joins a queue, and may be completed before its `start` has returned.
class queued_wait : public lowlevel::operation {
 public:
  void complete() noexcept { is_waiting_ ? finish() : unlink(); }

 protected:
  queued_wait() noexcept = default;
  queued_wait(queued_wait&&) noexcept = default;
  ~queued_wait() = default;

  /// Ends a `start` that has joined the queue, and gives its result: true if it is complete
  /// already.
  bool leave_start() noexcept {
    is_waiting_ = linked();
    return !is_waiting_;
  }

 private:
  bool is_waiting_ = false;
};

class receive_wait : public queued_wait {
 public:
  using queued_wait::complete;

  void complete(message&& received) noexcept {
    message_.emplace(std::move(received));
    complete();
  }

  [[nodiscard]] std::string describe() const final { return "receive a WebSocket message"; }
  std::optional<message> value() noexcept { return std::move(message_); }

 protected:
  receive_wait() noexcept = default;
  receive_wait(receive_wait&&) noexcept = default;
  ~receive_wait() = default;

 private:
  std::optional<message> message_;
};

class send_wait : public queued_wait {
 public:
  [[nodiscard]] shared_frame take_frame() noexcept { return std::move(frame_); }

  [[nodiscard]] bool charge(http::memory_budget* budget) noexcept { return frame_->charge(budget); }

  void refuse() noexcept {
    frame_ = {};
    try {
      set_exception(std::make_exception_ptr(closed_error("send a WebSocket message")));
    } catch (const std::bad_alloc&) {
      set_error(errc::closed);
    }
    complete();
  }

  [[nodiscard]] std::string describe() const final { return "send a WebSocket message"; }

 protected:
  explicit send_wait(shared_frame framed) noexcept : frame_(std::move(framed)) {}
  send_wait(send_wait&&) noexcept = default;
  ~send_wait() = default;

 private:
  shared_frame frame_;
};

}  // namespace rondo::websocket::internal
