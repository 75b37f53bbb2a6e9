#pragma once

#include <optional>
#include <rondo/http/server/handler.hpp>
#include <rondo/http/server/idle_list.hpp>
#include <rondo/http/server/memory_budget.hpp>
#include <rondo/http/server/options.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/net/server.hpp>
#include <rondo/net/socket_address.hpp>
#include <utility>

namespace rondo::http::internal {

/// What the connections of one HTTP server share.
struct service {
  using address_function = std::optional<socket_address> (*)(const any_stream&);

  service(lowlevel::server& owner, const server_options& limits, handler function,
          address_function address_of) noexcept
      : server(owner),
        options(limits),
        handle_request(std::move(function)),
        peer_address_of(address_of) {}

  void begin_drain() noexcept {
    awaiting_first_request.restart_with(options.first_request_grace);
    awaiting_next_request.restart_with(options.drain_grace);
  }

  void count_disconnect() const noexcept { ++server.stats().disconnects; }

  lowlevel::server& server;
  const server_options options;
  const handler handle_request;
  const address_function peer_address_of;
  memory_budget budget{options.max_buffered};
  idle_list awaiting_first_request{options.head_timeout};
  idle_list awaiting_next_request{options.idle_timeout};
};

}  // namespace rondo::http::internal
