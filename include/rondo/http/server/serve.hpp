#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <rondo/core/task.hpp>
#include <rondo/http/h1/server_connection.hpp>
#include <rondo/http/server/handler.hpp>
#include <rondo/http/server/options.hpp>
#include <rondo/http/server/service.hpp>
#include <rondo/http/socket_options.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/net/listener.hpp>
#include <rondo/net/listening_server.hpp>
#include <rondo/net/server.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo::http {
namespace internal {

/// The peer address of the topmost layer that has one.
template <class Stream>
std::optional<socket_address> peer_address_in(const Stream& layered) {
  if constexpr (requires { socket_address(layered.peer_address()); })
    return layered.peer_address();
  else if constexpr (requires { layered.next_layer(); })
    return peer_address_in(layered.next_layer());
  else
    return std::nullopt;
}

template <rondo::stream Stream>
std::optional<socket_address> peer_address_of(const any_stream& erased) {
  return peer_address_in(*erased.target<Stream>());
}

template <listener Listener>
class http_server final : public lowlevel::listening_server<Listener> {
 public:
  using stream_type = typename Listener::stream_type;

  http_server(Listener& listening, const server_options& options, handler answer,
              std::unique_ptr<const server_protocol> other)
      : http_server::listening_server("http", service::accept_options(options, &shared_),
                                      listening),
        shared_(*this, options, std::move(answer), &peer_address_of<stream_type>) {
    shared_.other_protocol = std::move(other);
  }

 private:
  lowlevel::server::connection& make_connection(stream_type peer) override {
    return *new server_connection<stream_type>(std::move(peer), shared_);
  }

  void on_drain() noexcept override { shared_.begin_drain(); }

  service shared_;
};

/// `http::serve`, with `other` beside HTTP/1.1 unless that is null.
template <listener Listener>
task<> serve_with(std::unique_ptr<const server_protocol> other, Listener& listening,
                  const server_options& options, handler answer) {
  // Connections inherit it.
  if (listening.is_open()) report_room_early(rondo::lowest_layer(listening));
  return lowlevel::run_server(std::make_unique<http_server<Listener>>(
      listening, options, std::move(answer), std::move(other)));
}

/// A server with one connection, which never drains.
template <rondo::stream Stream>
class stream_server final : public lowlevel::server {
 public:
  stream_server(Stream peer, const server_options& options, handler answer)
      : server("http", service::accept_options(options, &shared_)),
        shared_(*this, options, std::move(answer), &peer_address_of<Stream>),
        peer_(std::move(peer)) {}

 private:
  task<> accept_all() override {
    add(*new server_connection<Stream>(std::move(peer_), shared_));
    co_return;
  }

  [[nodiscard]] bool is_listening() const override { return true; }
  [[nodiscard]] std::string listener_name() const override { return "a stream"; }

  service shared_;
  Stream peer_;
};

}  // namespace internal

/// Answers the requests of every connection with `function(request&, args...)`. Closing the
/// listener drains the server: requests that have begun are answered with `Connection: close`, idle
/// connections get a short grace, and it returns when all have ended. Cancelling it cancels them.
template <listener Listener, class F, class... Args>
task<> serve(Listener& listening, server_options options, F&& function, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  return internal::serve_with(
      nullptr, listening, options,
      handler::from(std::forward<F>(function), std::forward<Args>(args)...));
}

template <listener Listener, class F, class... Args>
  requires(!std::same_as<std::decay_t<F>, server_options>)
task<> serve(Listener& listening, F&& function, Args&&... args) {
  return http::serve(listening, server_options{}, std::forward<F>(function),
                     std::forward<Args>(args)...);
}

/// The same for one stream of any kind, until it is over.
template <rondo::stream Stream, class F, class... Args>
task<> serve_connection(Stream peer, server_options options, F&& function, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  return lowlevel::run_server(std::make_unique<internal::stream_server<Stream>>(
      std::move(peer), options,
      handler::from(std::forward<F>(function), std::forward<Args>(args)...)));
}

}  // namespace rondo::http
