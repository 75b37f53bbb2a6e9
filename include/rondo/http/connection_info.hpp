#pragma once

#include <exception>
#include <optional>
#include <rondo/core/task.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/memory_budget.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/net/drain_signal.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/sync/event.hpp>

namespace rondo::http {

class request;

/// What a request knows of its connection. By itself it stands for none, as in a test.
class connection_info {
 public:
  connection_info() noexcept = default;
  connection_info(connection_info&&) = delete;
  virtual ~connection_info() = default;

  /// These three are null if there is none.
  [[nodiscard]] virtual memory_budget* budget() const noexcept { return nullptr; }
  [[nodiscard]] virtual const any_stream* stream() const noexcept { return nullptr; }
  [[nodiscard]] virtual const drain_signal* drain() const noexcept { return nullptr; }

  [[nodiscard]] virtual std::optional<socket_address> peer_address() const { return std::nullopt; }

  /// Passes a failure to the server's `on_error`. `asked` may be null.
  virtual void report(const std::exception_ptr& /*failure*/, const request* /*asked*/) noexcept {}

  /// See `request::send_interim`.
  virtual void send_interim(int /*status*/, headers_view /*fields*/) {}

  /// See `request::disconnected`.
  virtual task<> disconnected() { return wait_forever(); }

  static task<> wait_forever() {
    const event never;
    co_await never;
  }
};

}  // namespace rondo::http
