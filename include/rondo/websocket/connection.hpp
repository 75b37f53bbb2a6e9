#pragma once

#include <exception>
#include <optional>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/websocket/connection_state.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::websocket {
namespace internal {

using state_ptr = lowlevel::ref_ptr<connection_state>;

class [[nodiscard]] receive_operation final : public receive_wait {
 public:
  explicit receive_operation(state_ptr state) noexcept : state_(std::move(state)) {}

 private:
  bool start() override {
    state_->receive(*this);
    return leave_start();
  }

  state_ptr state_;
};

class [[nodiscard]] send_operation final : public send_wait {
 public:
  send_operation(state_ptr state, shared_frame framed) noexcept
      : send_wait(std::move(framed)), state_(std::move(state)) {}

 private:
  bool start() override {
    state_->send(*this);
    return leave_start();
  }

  state_ptr state_;
};

class closed_operation final : public lowlevel::operation {
 public:
  explicit closed_operation(state_ptr state) noexcept : state_(std::move(state)) {}

  [[nodiscard]] std::string describe() const override { return "wait for a WebSocket to close"; }

 private:
  bool start() override {
    if (!state_->has_ended()) state_->add_watcher(*this);
    return state_->has_ended();
  }

  state_ptr state_;
};

/// The last await of the task that keeps a connection and its stream. Cancelling it aborts the
/// connection, and still waits until the stream is no longer in use.
class keep_operation final : public lowlevel::operation {
 public:
  explicit keep_operation(connection_state& state) noexcept : state_(state) {
    start_even_if_cancelled();
  }

  [[nodiscard]] std::string describe() const override {
    return "keep a WebSocket until it has ended";
  }

 private:
  bool start() override {
    if (cancel_requested()) on_cancel();
    if (!state_.has_ended()) state_.add_keeper(*this);
    return state_.has_ended();
  }

  void on_cancel() noexcept override {
    set_cancelled();
    state_.abort("Cancelled");
  }

  connection_state& state_;
};

struct connection_access;

}  // namespace internal

/// One end of a WebSocket, for the tasks of one loop. Any number of them may use it at once. It
/// answers pings and Close frames by itself, once the messages ahead of them are received.
/// Destroying it closes it, in the background.
class connection {
 public:
  connection(connection&&) noexcept = default;
  connection& operator=(connection other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~connection() {
    if (state_)
      state_->close_and_discard(std::uncaught_exceptions() > 0 ? close_code::going_away
                                                               : close_code::normal);
  }

  /// Gives the next message, or nothing once the connection has closed, for whatever `status`. The
  /// stream is read only as fast as messages are received. Cancelling loses nothing.
  [[nodiscard]] awaitable_of<std::optional<message>> auto receive() {
    return internal::receive_operation(state());
  }

  /// These copy the message at once, and wait while the peer is behind. Messages go out whole, in
  /// await order; one whose send is cancelled does not go out at all. Once the connection is
  /// closing they throw `closed_error`. Text that is not UTF-8 throws `error`.
  internal::send_operation send(const message& whole) { return send(whole.type, whole.data); }
  internal::send_operation send_text(std::string_view text) {
    return send(message_type::text, text);
  }
  internal::send_operation send_binary(const_bytes bytes) {
    return send(message_type::binary, bytes.view());
  }

  /// Sends a Close frame after all earlier messages, and drops those that arrive with no task
  /// waiting for them. Awaiting the result, which is optional, is `closed`. `reason` is cut to 123
  /// bytes.
  internal::closed_operation close(int code = close_code::normal, std::string_view reason = {}) {
    if (!internal::is_valid_close_code(code))
      throw usage_error("rondo: " + std::to_string(code) + " is not a close code that can be sent");
    internal::require_utf8(reason, "close a WebSocket with a reason that is not UTF-8");
    state()->close_and_discard(code, reason);
    return closed();
  }

  /// Goes on once the connection has ended, or the peer is found to have gone.
  [[nodiscard]] internal::closed_operation closed() { return internal::closed_operation(state()); }

  /// For a program that only sends: drops the messages that no task is waiting for, so that they do
  /// not hold up the pings and the Close frame behind them.
  void discard_messages() { state()->discard_messages(); }

  /// Whether messages can be sent.
  [[nodiscard]] bool is_open() const noexcept { return state_ && state_->is_open(); }

  /// Why no more messages come: the peer's code and reason, those of the fault that this end found,
  /// or `close_code::abnormal` and its cause.
  [[nodiscard]] const close_status& status() const { return state()->status(); }

  /// The subprotocol that was agreed; empty for none.
  [[nodiscard]] std::string_view protocol() const { return state()->protocol(); }

  /// On a server, the request that opened it, with its values. It lasts until the route's function
  /// returns.
  [[nodiscard]] http::request& request() const { return state()->request(); }

 private:
  friend internal::connection_access;

  explicit connection(internal::state_ptr state) noexcept : state_(std::move(state)) {}

  internal::send_operation send(message_type type, std::string_view data) {
    return {state(), internal::message_frame(state()->own_role(), type, data)};
  }

  [[nodiscard]] const internal::state_ptr& state() const {
    if (!state_) throw usage_error("rondo: a WebSocket connection was used after a move");
    return state_;
  }

  internal::state_ptr state_;
};

struct internal::connection_access {
  static connection make(state_ptr state) noexcept { return connection(std::move(state)); }
  static const state_ptr& state_of(const connection& handle) { return handle.state(); }
};

}  // namespace rondo::websocket
