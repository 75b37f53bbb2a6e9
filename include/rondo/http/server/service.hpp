#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <rondo/http/connection_info.hpp>
#include <rondo/http/memory_budget.hpp>
#include <rondo/http/server/handler.hpp>
#include <rondo/http/server/idle_list.hpp>
#include <rondo/http/server/options.hpp>
#include <rondo/http/server/protocol.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/net/server.hpp>
#include <rondo/net/socket_address.hpp>
#include <utility>

namespace rondo::http::internal {

/// What the connections of one HTTP server share.
struct service {
  using address_function = std::optional<socket_address> (*)(const any_stream&);

  service(lowlevel::server& owner, const server_options& limits, handler function,
          address_function address_of)
      : server(owner),
        options(limits),
        handle_request(std::move(function)),
        peer_address_of(address_of) {}

  void begin_drain() noexcept {
    awaiting_first_request.restart_with(options.first_request_grace);
    awaiting_next_request.restart_with(options.drain_grace);
  }

  /// The options for its server, which refer to `self` only once that runs.
  static serve_options accept_options(const server_options& options, const service* self) noexcept {
    serve_options accepting{.max_connections = options.max_connections, .stats = options.stats};
    if (options.on_error)
      accepting.on_error = [self](const std::exception_ptr& failure) {
        self->options.on_error(failure, self->failing);
      };
    return accepting;
  }

  void report(const std::exception_ptr& failure, const request* asked) noexcept {
    const request* const outer = std::exchange(failing, asked);
    server.report(failure);
    failing = outer;
  }

  void count_disconnect() const noexcept { ++server.stats().disconnects; }

  lowlevel::server& server;
  const server_options options;
  const handler handle_request;
  const address_function peer_address_of;
  /// Null if only HTTP/1.1 is served.
  std::unique_ptr<const server_protocol> other_protocol;
  /// The request whose failure is being reported.
  const request* failing = nullptr;
  const lowlevel::ref_ptr<memory_budget> budget =
      lowlevel::make_ref<memory_budget>(options.max_buffered);
  idle_list awaiting_first_request{options.head_timeout};
  idle_list awaiting_next_request{options.idle_timeout};
};

/// The `connection_info` of a stream that a `service` serves.
class served_connection : public connection_info {
 public:
  served_connection(any_stream& peer, service& shared) noexcept : shared_(shared), peer_(peer) {}

  [[nodiscard]] const any_stream* stream() const noexcept final { return &peer_; }
  [[nodiscard]] const drain_signal* drain() const noexcept final { return &shared_.server.drain(); }
  [[nodiscard]] memory_budget* budget() const noexcept final { return shared_.budget.get(); }

  [[nodiscard]] std::optional<socket_address> peer_address() const final {
    return shared_.peer_address_of(peer_);
  }

  void report(const std::exception_ptr& failure, const request* asked) noexcept final {
    shared_.report(failure, asked);
  }

 protected:
  service& shared_;
  any_stream& peer_;
};

}  // namespace rondo::http::internal
