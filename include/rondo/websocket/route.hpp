#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/handover.hpp>
#include <rondo/http/server/handler.hpp>
#include <rondo/websocket/acceptor.hpp>
#include <rondo/websocket/connection.hpp>
#include <rondo/websocket/server_state.hpp>
#include <string_view>
#include <type_traits>
#include <utility>

namespace rondo::websocket {

/// Takes a `connection&`, and then the `Args` that all connections share.
template <class F, class... Args>
concept connection_function =
    std::is_invocable_v<std::decay_t<F>&, connection&, std::decay_t<Args>&...> &&
    std::same_as<std::invoke_result_t<std::decay_t<F>&, connection&, std::decay_t<Args>&...>,
                 task<>>;

namespace internal {

/// What the connections of one route share.
struct route_state {
  using function = lowlevel::callable<task<>, connection&>;

  route_state(const options& given, function::pointer bound)
      : rules(given), talk(std::move(bound)) {}

  acceptor rules;
  function::pointer talk;
};

inline task<> run_connection(std::shared_ptr<const route_state> shared,
                             lowlevel::ref_ptr<server_state> state) {
  connection peer = connection_access::make(state);
  state->start();
  try {
    co_await (*shared->talk)(peer);
    state->close_and_discard(close_code::normal);
  } catch (const cancelled&) {
    state->abort("Cancelled");
  } catch (...) {
    state->close_for_failure();
  }
  state->detach();
  co_await keep_operation(*state);
}

inline http::response accept(http::request& asked,
                             const std::shared_ptr<const route_state>& shared) {
  if (std::optional<http::response> refused = shared->rules.refusal_for(asked))
    return std::move(*refused);
  const std::string_view protocol = shared->rules.choose_protocol(asked);
  http::response reply =
      http::response::hand_over("websocket", [shared, protocol](http::handover& rest) {
        return run_connection(
            shared, lowlevel::make_ref<server_state>(rest, shared->rules.limits(), protocol));
      });
  reply.headers().add("Sec-WebSocket-Accept",
                      accept_value(*asked.headers().get("Sec-WebSocket-Key")));
  if (!protocol.empty()) reply.headers().add(protocol_field, protocol);
  return reply;
}

}  // namespace internal

/// A handler that upgrades each request to a WebSocket, and runs `function(connection&, args...)`.
/// When that returns, the connection closes with 1000. If it throws, that is reported as any
/// handler's failure is, and the code is 1011. A server that drains closes it with 1001.
template <class F, class... Args>
[[nodiscard]] http::handler route(options given, F&& function, Args&&... args) {
  static_assert(connection_function<F, Args...>,
                "A WebSocket's function must take a websocket::connection& and then the arguments "
                "given with it, and give a rondo::task<>.");
  internal::route_state::function::pointer talk;
  if constexpr (connection_function<F, Args...>)
    talk = internal::route_state::function::make(
        [function = std::forward<F>(function), ... shared = std::forward<Args>(args)](
            connection& peer) mutable { return async_invoke(function, peer, shared...); });
  return {internal::accept, std::make_shared<const internal::route_state>(given, std::move(talk))};
}

template <class F, class... Args>
  requires(!std::same_as<std::decay_t<F>, options>)
[[nodiscard]] http::handler route(F&& function, Args&&... args) {
  return route(options{}, std::forward<F>(function), std::forward<Args>(args)...);
}

}  // namespace rondo::websocket
