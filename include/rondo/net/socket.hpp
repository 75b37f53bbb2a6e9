#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <concepts>
#include <rondo/backend/socket_request.hpp>
#include <rondo/base/error.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/io_state.hpp>
#include <rondo/net/socket_address.hpp>
#include <string>
#include <type_traits>
#include <utility>

// What all kinds of socket share.

namespace rondo::detail {

/// Invalid, with `errno` set, on failure.
inline unique_fd open_socket(int family, int type) {
  if (family == AF_UNIX) require_real("a Unix socket with a name");
  if (thread_simulator != nullptr) return unique_fd(thread_simulator->socket(family, type));
  return own_new_fd(::socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

template <class T>
concept option_value = std::is_trivially_copyable_v<T>;

template <option_value T>
void set_socket_option(int fd, int level, int name, const T& value) {
  check(sys::setsockopt(fd, level, name, &value, sizeof value), "setsockopt");
}

template <option_value T = int>
T get_socket_option(int fd, int level, int name) {
  T value{};
  socklen_t size = sizeof value;
  check(sys::getsockopt(fd, level, name, &value, &size), "getsockopt");
  return value;
}

/// `query` is `getsockname` or `getpeername`.
template <std::constructible_from<const sockaddr*, socklen_t> Address = socket_address>
Address query_address(int fd, std::invocable<int, sockaddr*, socklen_t*> auto query) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  check(query(fd, address, &size), "get a socket's address");
  return Address(address, size);
}

/// Checks that a descriptor from elsewhere is the kind of socket that `what` names, and makes it
/// non-blocking.
inline void prepare_adopted(int fd, bool is_unix, int type, bool listening, const char* what) {
  const auto option = [fd](int name) {
    int value = -1;
    socklen_t size = sizeof value;
    sys::getsockopt(fd, SOL_SOCKET, name, &value, &size);
    return value;
  };
  const int family = option(SO_DOMAIN);
  const bool right_family = is_unix ? family == AF_UNIX : family == AF_INET || family == AF_INET6;
  if (!right_family || option(SO_TYPE) != type || (option(SO_ACCEPTCONN) == 1) != listening)
    throw_errno(EINVAL, "adopt descriptor " + std::to_string(fd) + ", which is not " + what);
  if (!is_unix && as_simulated(fd) == nullptr) require_real("a real socket");
  make_nonblocking(fd);
}

/// An IP socket, named after its peer or, with none, itself.
class ip_socket_state final : public io_state {
 public:
  ip_socket_state(unique_fd descriptor, const socket_address& known_as) noexcept
      : io_state(std::move(descriptor), descriptor_kind::socket), address(known_as) {}
  [[nodiscard]] std::string name() const override { return address.to_string(); }

  socket_address address;
};

/// Adds the options that every socket has to a handle.
template <class Handle>
class with_socket_options : public Handle {
 public:
  /// As `setsockopt` and `getsockopt`.
  template <option_value T>
  void set_option(int level, int name, const T& value) {
    set_socket_option(this->native_handle(), level, name, value);
  }
  template <option_value T = int>
  [[nodiscard]] T get_option(int level, int name) const {
    return get_socket_option<T>(this->native_handle(), level, name);
  }

  /// The kernel doubles these, to allow for its bookkeeping, and stops tuning them itself.
  void set_send_buffer_size(int bytes) { set_option(SOL_SOCKET, SO_SNDBUF, bytes); }
  void set_receive_buffer_size(int bytes) { set_option(SOL_SOCKET, SO_RCVBUF, bytes); }

 protected:
  using Handle::Handle;
};

}  // namespace rondo::detail
