#pragma once

#include <exception>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/http/handover.hpp>
#include <rondo/net/connection_errors.hpp>
#include <rondo/net/drain_signal.hpp>
#include <rondo/websocket/connection_state.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::websocket::internal {

/// A server's end of a WebSocket. It borrows what the server has handed over, until `detach`.
class server_state final : public connection_state {
 public:
  server_state(http::handover& rest, const options& limits, std::string_view protocol)
      : connection_state(role::server, rest.peer(), limits, rest.connection().budget()),
        handover_(&rest),
        protocol_(protocol) {}

  void start() noexcept {
    connection_state::start(std::move(handover_->unread));
    const drain_signal* const drain = handover_->connection().drain();
    if (drain != nullptr && drain_.emplace(lowlevel::to_operation(*drain)).begin(*this, false))
      on_finished(*drain_);
  }

  /// Closes for the exception that is being handled, which the route's function threw.
  void close_for_failure() noexcept {
    // A send that failed because this connection had closed is no fault of the program.
    if (is_open() || !closed_error::is(std::current_exception())) report(std::current_exception());
    close_and_discard(close_code::internal_error);
  }

  void detach() noexcept { handover_ = nullptr; }

  [[nodiscard]] std::string_view protocol() const noexcept override { return protocol_; }

  [[nodiscard]] http::request& request() override {
    if (handover_ == nullptr)
      throw usage_error("rondo: a WebSocket's request was used after its function had returned");
    return handover_->request();
  }

 private:
  void report(const std::exception_ptr& failure) noexcept override {
    if (handover_ != nullptr) handover_->connection().report(failure, request_or_null());
  }

  [[nodiscard]] const http::request* request_or_null() noexcept {
    try {
      return &request();
    } catch (...) {
      return nullptr;
    }
  }

  void on_finished(lowlevel::operation& finished) noexcept override {
    if (!drain_ || &finished != &*drain_) return connection_state::on_finished(finished);
    drain_.reset();
    close_promptly(close_code::going_away, "The server is shutting down");
  }

  void on_ended() noexcept override {
    if (drain_) drain_->cancel();
    drain_.reset();
  }

  http::handover* handover_;
  std::string protocol_;
  std::optional<lowlevel::operation_of<const drain_signal&>> drain_;
};

}  // namespace rondo::websocket::internal
