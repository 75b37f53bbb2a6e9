#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/task.hpp>
#include <rondo/time/sleep.hpp>
#include <string>
#include <utility>

namespace rondo {

/// A source of connections. `accept` gives the next, and loses none when it is cancelled. `close`
/// makes a waiting `accept` fail with an `error`.
template <class L>
concept listener = std::move_constructible<typename L::stream_type> && requires(L& listening) {
  { listening.accept() } -> awaitable_of<typename L::stream_type>;
  listening.close();
  { listening.is_open() } -> std::convertible_to<bool>;
};

namespace lowlevel {

/// A listener as a server holds it. It supplies the optional members that `Listener` lacks.
template <listener Listener>
class listener_view {
 public:
  using stream_type = typename Listener::stream_type;

  explicit listener_view(std::shared_ptr<Listener> shared) noexcept
      : listener_(std::move(shared)) {}

  /// `borrowed` must outlive the view.
  explicit listener_view(Listener& borrowed) noexcept
      : listener_(std::shared_ptr<void>(), &borrowed) {}

  [[nodiscard]] auto accept() { return listener_->accept(); }
  void close() { static_cast<void>(listener_->close()); }
  [[nodiscard]] bool is_open() const { return listener_->is_open(); }

  /// For messages.
  [[nodiscard]] std::string name() const {
    if constexpr (requires { std::string(listener_->name()); })
      return std::string(listener_->name());
    return "a listener";
  }

  /// Goes on once it is closed. A server awaits this while it accepts nothing.
  [[nodiscard]] awaitable auto closed() {
    if constexpr (requires { listener_->closed(); })
      return listener_->closed();
    else
      return poll_until_closed();
  }

  /// Asks `close` to keep up to `count` waiting connections for `take_backlog`.
  void keep_backlog(std::size_t count) noexcept {
    if constexpr (requires { listener_->keep_backlog(count); }) listener_->keep_backlog(count);
  }

  [[nodiscard]] std::optional<stream_type> take_backlog() {
    if constexpr (requires { listener_->take_backlog(); }) return listener_->take_backlog();
    return std::nullopt;
  }

 private:
  task<> poll_until_closed() const {
    while (is_open()) co_await sleep(std::chrono::milliseconds(50)).unref();
  }

  std::shared_ptr<Listener> listener_;
};

/// A view of `listening`. One from the listener's own static `borrow` may outlive it, and then sees
/// it as closed. That function takes only its exact class, since a subclass may have another
/// `accept`.
template <listener Listener>
[[nodiscard]] listener auto borrow(Listener& listening) {
  if constexpr (requires { Listener::borrow(listening); })
    return Listener::borrow(listening);
  else
    return listener_view<Listener>(listening);
}

template <listener Listener>
using borrowed_listener = decltype(lowlevel::borrow(std::declval<Listener&>()));

}  // namespace lowlevel
}  // namespace rondo
