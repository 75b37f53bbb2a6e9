#pragma once

#include <concepts>
#include <rondo/http.hpp>
#include <rondo/tls.hpp>
#include <type_traits>
#include <utility>

namespace rondo::https {

/// `http::serve`, with TLS on every connection. A handshake that fails counts as a disconnect.
template <listener Listener, class F, class... Args>
task<> serve(Listener& listening, tls::server_context context, http::server_options options,
             F&& function, Args&&... args) {
  tls::listener secured(listening, std::move(context));
  return http::serve(secured, options, std::forward<F>(function), std::forward<Args>(args)...);
}

template <listener Listener, class F, class... Args>
  requires(!std::same_as<std::decay_t<F>, http::server_options>)
task<> serve(Listener& listening, tls::server_context context, F&& function, Args&&... args) {
  return https::serve(listening, std::move(context), http::server_options{},
                      std::forward<F>(function), std::forward<Args>(args)...);
}

/// An `http::client` that takes https URLs as well as http ones. It puts TLS on the connections
/// that `lower` makes.
class client : public http::client {
 public:
  /// Trusts the system's roots.
  explicit client(http::client_options options = {}, connector lower = tcp_connector())
      : client(tls::client_context({.alpn = "http/1.1"}), options, std::move(lower)) {}

  explicit client(const tls::client_context& context, http::client_options options = {},
                  connector lower = tcp_connector())
      : http::client(options, tls::connector(context, std::move(lower))) {}
};

}  // namespace rondo::https
