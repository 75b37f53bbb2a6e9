#pragma once

#include <memory>
#include <optional>
#include <rondo/http.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/tls.hpp>
#include <string>
#include <tuple>
#include <utility>

namespace rondo::https {
namespace internal {

inline task<> end_of_grace(const drain_signal& drain, delay grace) {
  co_await drain;
  co_await sleep(grace);
}

/// Gives an empty stream if the client fails, or is still at it when a drain runs out of patience.
template <rondo::stream Stream>
task<tls::stream<Stream>> shake_hands(Stream peer, const drain_signal& drain, delay grace,
                                      const tls::server_context& context) {
  auto ended = co_await when_any(as_result(tls::accept(std::move(peer), context)),
                                 end_of_grace(drain, grace));
  std::optional<result<tls::stream<Stream>>>& secured = std::get<0>(ended);
  if (secured && *secured) co_return std::move(**secured);
  co_return tls::stream<Stream>();
}

template <rondo::stream Stream>
task<> attend(Stream peer, const drain_signal& drain, http::internal::service& server,
              const tls::server_context& context) {
  tls::stream<Stream> secured =
      co_await shake_hands(std::move(peer), drain, server.options.first_request_grace, context);
  if (secured.is_open())
    co_await http::internal::attend(std::move(secured), drain, server);
  else
    server.count_disconnect();
}

inline task<http::internal::link_ptr> secure(tcp_stream socket, std::string host,
                                             delay write_timeout, tls::client_context context) {
  tls::stream<> secured = co_await tls::connect(std::move(socket), host, context);
  co_return std::make_unique<http::internal::socket_link<tls::stream<>>>(std::move(secured),
                                                                         write_timeout);
}

}  // namespace internal

/// `http::serve`, with TLS on every connection. A handshake that fails counts as a disconnect.
template <listener Listener, class F, class... Args>
  requires http::request_handler<F, Args...>
task<> serve(Listener& listening, tls::server_context context, http::server_options options,
             F&& function, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  using stream_type = typename Listener::stream_type;
  return http::internal::accept_all(
      listening, options, http::handler(std::forward<F>(function), std::forward<Args>(args)...),
      [context](stream_type peer, const drain_signal& drain, http::internal::service& server) {
        return internal::attend(std::move(peer), drain, server, context);
      });
}

template <listener Listener, class F, class... Args>
  requires http::request_handler<F, Args...>
task<> serve(Listener& listening, tls::server_context context, F&& function, Args&&... args) {
  return https::serve(listening, std::move(context), http::server_options{},
                      std::forward<F>(function), std::forward<Args>(args)...);
}

/// An `http::client` that takes https URLs as well as http ones.
class client : public http::client {
 public:
  /// Trusts the system's roots.
  explicit client(http::client_options options = {})
      : client(tls::client_context({.alpn = "http/1.1"}), options) {}

  explicit client(const tls::client_context& context, http::client_options options = {})
      : http::client(options, [context](tcp_stream socket, std::string host, delay write_timeout) {
          return internal::secure(std::move(socket), std::move(host), write_timeout, context);
        }) {}
};

}  // namespace rondo::https
