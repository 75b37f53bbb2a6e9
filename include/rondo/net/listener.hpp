#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <concepts>
#include <rondo/backend/socket_request.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/io_state.hpp>
#include <utility>

namespace rondo::detail {

/// `Stream::from_accept(descriptor, peer, listener)` wraps the new connection.
template <class Stream>
class [[nodiscard]] accept_operation final : public io_operation {
 public:
  explicit accept_operation(io_state& listening) noexcept
      : io_operation(listening, direction::in, opcode::accept) {}

  Stream value() { return Stream::from_accept(std::move(accepted_), peer_, handle()); }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "accept on"; }

  bool prepare() noexcept override {
    peer_.size = sizeof peer_.storage;
    data = &peer_;
    return true;
  }

  bool advance() noexcept override {
    accepted_.reset(result);
    return true;
  }

  // Linux passes on errors that belong to the new connection, not to the listener.
  bool shrugs_off(int number) noexcept override {
    return number == ECONNABORTED || number == EPROTO || number == ENETDOWN ||
           number == ENOPROTOOPT || number == EHOSTDOWN || number == ENONET ||
           number == EHOSTUNREACH || number == ENETUNREACH;
  }

  peer_address peer_{};
  unique_fd accepted_;
};

template <class Self, class Stream, std::derived_from<io_state> State>
class listener_handle : public io_handle<Self, State> {
 public:
  using stream_type = Stream;

  /// Gives the next connection. Cancelling leaves it for the next accept.
  accept_operation<Stream> accept() { return accept_operation<Stream>(this->state()); }

  /// Another listener on the same socket, for another loop. Each is closed on its own.
  [[nodiscard]] Self duplicate() const {
    this->unclaimed_state().shared = true;
    return Self::adopt(unique_fd::duplicate(this->native_handle()));
  }

 protected:
  using io_handle<Self, State>::io_handle;
};

}  // namespace rondo::detail

namespace rondo {

/// `tcp_listener` or `unix_listener`.
template <class L>
concept listener = requires(L& listening) {
  { listening.accept() } -> std::same_as<detail::accept_operation<typename L::stream_type>>;
};

}  // namespace rondo
