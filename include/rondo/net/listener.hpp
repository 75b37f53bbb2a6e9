#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <concepts>
#include <rondo/backend/socket_request.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/io_state.hpp>
#include <rondo/net/listener_state.hpp>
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

template <class Self, class Stream>
class listener_handle : public io_handle<Self, listener_state> {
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
  using io_handle<Self, listener_state>::io_handle;
};

}  // namespace rondo::detail

namespace rondo {

/// `tcp_listener` or `unix_listener`.
template <class L>
concept listener = requires(L& listening) {
  { listening.accept() } -> std::same_as<detail::accept_operation<typename L::stream_type>>;
};

}  // namespace rondo
