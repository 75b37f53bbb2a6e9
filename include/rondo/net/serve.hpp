#pragma once

#include <memory>
#include <optional>
#include <rondo/base/callable.hpp>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/call.hpp>
#include <rondo/core/closure_check.hpp>
#include <rondo/core/task.hpp>
#include <rondo/net/drain_signal.hpp>
#include <rondo/net/listener.hpp>
#include <rondo/net/listening_server.hpp>
#include <rondo/net/server.hpp>
#include <type_traits>
#include <utility>

namespace rondo {

/// Takes the connection, then a `drain_signal` if it wants one, then the `Args` that all
/// connections share.
template <class F, class Stream, class... Args>
concept connection_handler =
    async_invocable<std::decay_t<F>&, Stream, std::decay_t<Args>&...> ||
    async_invocable<std::decay_t<F>&, Stream, const drain_signal&, std::decay_t<Args>&...>;

namespace detail {

template <result_value T>
task<> without_value(task<T> awaited) {
  static_cast<void>(co_await awaited);
}

inline task<> without_value(task<> awaited) { return awaited; }

/// A server that runs a task for each connection.
template <listener Listener>
class task_server final : public lowlevel::listening_server<Listener> {
 public:
  using stream_type = typename Listener::stream_type;
  using handler = callable<task<>, stream_type&, const drain_signal&>;

  task_server(const serve_options& options, Listener& listening, typename handler::pointer handle)
      : task_server::listening_server("serve", options, listening), handler_(std::move(handle)) {}

 private:
  class task_connection final : public lowlevel::server::connection {
   public:
    explicit task_connection(stream_type&& peer) : connection(peer), peer_(std::move(peer)) {}

   private:
    operation* next() override {
      if (!task_) return &task_.emplace(static_cast<task_server&>(owner()).handle(peer_));
      if (task_->failed()) report(task_->failure());
      return nullptr;
    }

    operation* current() noexcept override { return task_ ? &*task_ : nullptr; }

    void close() noexcept override {
      task_.reset();
      [[maybe_unused]] const stream_type closed = std::move(peer_);
    }

    stream_type peer_;
    std::optional<task_operation<void>> task_;
  };

  lowlevel::server::connection& make_connection(stream_type peer) override {
    return *new task_connection(std::move(peer));
  }

  task<> handle(stream_type& peer) {
    if (this->options().idle_timeout != forever) set_idle_timeout(rondo::lowest_layer(peer));
    if constexpr (requires { peer.handshake(); })
      return handle_after_handshake(peer);
    else
      return (*handler_)(peer, this->drain());
  }

  task<> handle_after_handshake(stream_type& peer) {
    // A client that fails its handshake is no fault of the server.
    const result<> done = co_await as_result(peer.handshake());
    if (done)
      co_await (*handler_)(peer, this->drain());
    else
      this->report(std::make_exception_ptr(error(done.error(), "handshake")), true);
  }

  void set_idle_timeout(auto& socket) const {
    if constexpr (requires { socket.set_idle_timeout(forever); })
      socket.set_idle_timeout(this->options().idle_timeout);
    else
      throw usage_error("rondo: idle_timeout needs a stream that has set_idle_timeout");
  }

  typename handler::pointer handler_;
};

}  // namespace detail

/// Accepts connections and runs `handler` for each, in a task of its own. What a handler throws
/// ends only its connection. Closing the listener drains the server: it stops accepting, tells the
/// handlers, and returns when they have ended. Cancelling it cancels them.
template <listener Listener, class F, class... Args>
  requires connection_handler<F, typename Listener::stream_type, Args...>
task<> serve(Listener& listening, serve_options options, F&& handler, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  using server = detail::task_server<Listener>;
  using stream_type = typename Listener::stream_type;
  auto call = [function = std::forward<F>(handler), ... shared = std::forward<Args>(args)](
                  stream_type& peer, [[maybe_unused]] const drain_signal& drain) mutable {
    if constexpr (async_invocable<std::decay_t<F>&, stream_type, std::decay_t<Args>&...>)
      return detail::without_value(async_invoke(function, std::move(peer), shared...));
    else
      return detail::without_value(async_invoke(function, std::move(peer), drain, shared...));
  };
  return lowlevel::run_server(
      std::make_unique<server>(options, listening, server::handler::make(std::move(call))));
}

template <listener Listener, class F, class... Args>
  requires connection_handler<F, typename Listener::stream_type, Args...>
task<> serve(Listener& listening, F&& handler, Args&&... args) {
  return rondo::serve(listening, serve_options{}, std::forward<F>(handler),
                      std::forward<Args>(args)...);
}

}  // namespace rondo
