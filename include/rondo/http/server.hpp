#pragma once

#include <functional>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/result.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/handler.hpp>
#include <rondo/http/server_options.hpp>
#include <rondo/http/service.hpp>
#include <rondo/http/session.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/net/drain_signal.hpp>
#include <rondo/net/serve.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/time/sleep.hpp>
#include <rondo/time/timeout.hpp>
#include <tuple>
#include <utility>

namespace rondo::http {
namespace internal {

/// Gives the next bytes, or none if the connection is over.
template <rondo::stream Stream>
task<buffer> receive_within(delay limit, Stream& peer) {
  result<buffer> received = co_await as_result(with_timeout(limit, rondo::receive(peer)));
  co_return std::move(received).value_or({});
}

/// TLS has a last word to say.
template <rondo::stream Stream>
task<> take_leave(Stream& peer, delay limit) {
  static_cast<void>(co_await as_result(with_timeout(limit, peer.shutdown())));
}

/// An idle connection's whole wait, built here so that its parts take no room in the frame.
template <rondo::stream Stream>
[[gnu::flatten]] auto bytes_or_drain(Stream& peer, delay limit, const drain_signal& drain) {
  return when_any(as_result(rondo::receive(peer)), sleep(limit), drain);
}

/// Does what the end of that wait calls for. True if the connection is idle again.
template <rondo::stream Stream>
task<bool> wake(Stream& peer, std::optional<result<buffer>>& received, delay grace,
                const drain_signal& drain, service& server) {
  if (!received && drain.requested()) received = co_await receive_within(grace, peer);
  if (received && !*received) {
    server.count_disconnect();
  } else if (received && !(*received)->empty()) {
    co_return co_await session::run(peer, std::move(**received), server, &drain);
  } else if constexpr (requires { peer.next_layer(); }) {
    co_await take_leave(peer, server.options.drain_grace);
  }
  co_return false;
}

/// Its frame is all that an idle connection holds.
template <rondo::stream Stream>
task<> attend(Stream peer, const drain_signal& drain, service& server) {
  delay limit = server.options.head_timeout;
  delay grace = server.options.first_request_grace;
  for (bool idle = true; idle;) {
    auto woken = co_await bytes_or_drain(peer, limit, drain);
    idle = co_await wake(peer, std::get<0>(woken), grace, drain, server);
    limit = server.options.idle_timeout;
    grace = server.options.drain_grace;
  }
}

template <rondo::stream Stream>
task<> attend_alone(Stream peer, server_options options, handler answer) {
  service server(options, std::move(answer));
  delay limit = options.head_timeout;
  while (buffer received = co_await receive_within(limit, peer)) {
    const bool idle = co_await session::run(peer, std::move(received), server, nullptr);
    if (!idle) co_return;
    limit = options.idle_timeout;
  }
  co_await take_leave(peer, options.drain_grace);
}

/// Runs `attendant(stream, drain, service)` for each connection.
template <listener Listener, class Attendant>
task<> accept_all(Listener& listening, server_options options, handler answer,
                  Attendant attendant) {
  service server(options, std::move(answer));
  // Connections inherit it.
  if (listening.is_open()) report_room_early(listening);
  co_await rondo::serve(listening, server.accept_options(), attendant, std::ref(server));
}

}  // namespace internal

/// Answers the requests of every connection with `function(request&, args...)`. Closing the
/// listener drains the server: requests that have begun are answered with `Connection: close`, idle
/// connections get a short grace, and it returns when all have ended. Cancelling it cancels them.
template <listener Listener, class F, class... Args>
  requires request_handler<F, Args...>
task<> serve(Listener& listening, server_options options, F&& function, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  return internal::accept_all(listening, options,
                              handler(std::forward<F>(function), std::forward<Args>(args)...),
                              &internal::attend<typename Listener::stream_type>);
}

template <listener Listener, class F, class... Args>
  requires request_handler<F, Args...>
task<> serve(Listener& listening, F&& function, Args&&... args) {
  return http::serve(listening, server_options{}, std::forward<F>(function),
                     std::forward<Args>(args)...);
}

/// The same for one stream of any kind, until it is over.
template <rondo::stream Stream, class F, class... Args>
  requires request_handler<F, Args...>
task<> serve_connection(Stream peer, server_options options, F&& function, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  return internal::attend_alone(std::move(peer), options,
                                handler(std::forward<F>(function), std::forward<Args>(args)...));
}

}  // namespace rondo::http
