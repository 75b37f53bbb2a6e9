#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <concepts>
#include <cstddef>
#include <optional>
#include <rondo/backend/socket_request.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/io_state.hpp>
#include <rondo/net/listener.hpp>
#include <rondo/net/listener_state.hpp>
#include <string>
#include <utility>

namespace rondo::detail {

/// `Stream::from_accept(descriptor, peer, listener)` wraps the new connection.
template <class Stream>
class [[nodiscard]] accept_operation final : public io_operation {
 public:
  explicit accept_operation(listener_state& listening) noexcept
      : io_operation(listening, direction::in, opcode::accept) {}

  Stream value() { return wrap(std::move(accepted_), handle()); }

  static Stream wrap(accepted_socket accepted, const io_state& listening) {
    return Stream::from_accept(std::move(accepted.descriptor), accepted.peer, listening);
  }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "accept on"; }

  bool prepare() noexcept override {
    data = &accepted_.peer;
    return true;
  }

  bool advance() noexcept override {
    accepted_.descriptor = static_cast<listener_state&>(handle()).own_accepted(result);
    return accepted_.descriptor || fail(errno);
  }

  // Linux passes on errors that belong to the new connection, not to the listener.
  bool should_retry(int number) noexcept override {
    return number == ECONNABORTED || number == EPROTO || number == ENETDOWN ||
           number == ENOPROTOOPT || number == EHOSTDOWN || number == ENONET ||
           number == EHOSTUNREACH || number == ENETUNREACH;
  }

  accepted_socket accepted_;
};

class [[nodiscard]] listener_closed final : public operation {
 public:
  explicit listener_closed(listener_state& listening) noexcept : listener_(&listening) {}

  [[nodiscard]] std::string describe() const override {
    return "wait for the drain of " + listener_->name();
  }

 private:
  bool start() override {
    if (!listener_->is_open()) return true;
    listener_->close_watchers.push_back(*this);
    keep_alive(listener_->has_ref());
    return false;
  }

  ref_ptr<listener_state> listener_;
};

/// The `listener_view` of a socket.
template <class Stream>
class socket_listener_view {
 public:
  using stream_type = Stream;

  explicit socket_listener_view(listener_state& listening) noexcept : state_(&listening) {}

  accept_operation<Stream> accept() { return accept_operation<Stream>(*state_); }
  void close() { state_->close(); }
  [[nodiscard]] bool is_open() const noexcept { return state_->is_open(); }
  [[nodiscard]] std::string name() const { return state_->name(); }
  listener_closed closed() { return listener_closed(*state_); }
  void keep_backlog(std::size_t count) noexcept { state_->keep_backlog(count); }

  [[nodiscard]] std::optional<Stream> take_backlog() {
    accepted_socket left = state_->take_leftover();
    if (!left.descriptor) return std::nullopt;
    return accept_operation<Stream>::wrap(std::move(left), *state_);
  }

 private:
  ref_ptr<listener_state> state_;
};

template <class Self, class Stream>
class listener_handle : public io_handle<Self, listener_state> {
 public:
  using stream_type = Stream;

  /// Gives the next connection. Cancelling leaves it for the next accept.
  accept_operation<Stream> accept() { return accept_operation<Stream>(this->state()); }

  /// Another listener on the same socket, for another loop. Each is closed on its own.
  [[nodiscard]] Self duplicate() const {
    Self other = Self::adopt(unique_fd::duplicate(this->native_handle()));
    this->unclaimed_state().share_with(*unclaimed_state_or_null(other));
    return other;
  }

  /// See `lowlevel::borrow`.
  [[nodiscard]] static socket_listener_view<Stream> borrow(std::same_as<Self> auto& self) {
    return socket_listener_view<Stream>(state_of(self));
  }

 protected:
  using io_handle<Self, listener_state>::io_handle;
};

}  // namespace rondo::detail

namespace rondo {

/// `tcp_listener` or `unix_listener`.
template <class L>
concept socket_listener = requires(L& listening) {
  { listening.accept() } -> std::same_as<detail::accept_operation<typename L::stream_type>>;
};

}  // namespace rondo
