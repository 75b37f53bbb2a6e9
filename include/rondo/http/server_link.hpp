#pragma once

#include <rondo/base/buffer.hpp>
#include <rondo/http/inbox.hpp>
#include <rondo/http/memory_budget.hpp>
#include <rondo/http/outbox.hpp>
#include <rondo/http/server_options.hpp>
#include <rondo/http/transport.hpp>
#include <rondo/net/drain_signal.hpp>
#include <utility>

namespace rondo::http::internal {

/// The server's side of a connection, for as long as that is not idle.
struct server_link {
  server_link(transport& stream, buffer first, const server_options& limits, memory_budget& shared,
              const drain_signal* signal) noexcept
      : options(limits),
        budget(shared),
        drain(signal),
        input(stream, std::move(first)),
        output(stream, limits.write_timeout) {}

  [[nodiscard]] bool draining() const { return drain != nullptr && drain->requested(); }

  const server_options& options;
  memory_budget& budget;
  /// Null if the connection has no listener.
  const drain_signal* drain;
  inbox input;
  outbox output;
};

}  // namespace rondo::http::internal
