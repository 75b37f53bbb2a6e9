#pragma once

#include <exception>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/http/handover.hpp>
#include <rondo/net/drain_signal.hpp>
#include <rondo/websocket/connection_state.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace rondo::websocket::internal {

/// A server's end of a WebSocket. It borrows what the server has handed over, until `detach`.
class server_state final : public connection_state {
 public:
  server_state(http::handover& left, const options& limits, std::string_view protocol)
      : connection_state(role::server, left.peer(), limits, left.connection().budget()),
        handover_(&left),
        protocol_(protocol) {}

  void start() noexcept {
    connection_state::start(std::move(handover_->unread));
    const drain_signal* const drain = handover_->connection().drain();
    if (drain != nullptr && drain_.emplace(lowlevel::to_operation(*drain)).begin(*this, false))
      on_finished(*drain_);
  }

  /// Closes for the exception that is being handled, which the route's function threw.
  void close_for_failure() noexcept {
    if (!is_own_closing())
      handover_->connection().report(std::current_exception(), request_or_null());
    close(close_code::internal_error, {}, true);
  }

  void detach() noexcept { handover_ = nullptr; }

  [[nodiscard]] std::string_view protocol() const noexcept override { return protocol_; }

  [[nodiscard]] http::request& request() override {
    if (handover_ == nullptr)
      throw usage_error("rondo: a WebSocket's request was used after its function had returned");
    return handover_->request();
  }

 private:
  // A send that failed because the connection had closed is no fault of the program.
  [[nodiscard]] bool is_own_closing() const noexcept {
    try {
      throw;
    } catch (const std::system_error& failure) {
      return failure.code() == errc::closed && !is_open();
    } catch (...) {
      return false;
    }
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
    close(close_code::going_away, "The server is shutting down", false);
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
