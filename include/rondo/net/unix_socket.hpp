#pragma once

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <rondo/io/io_handle.hpp>
#include <rondo/net/descriptor_passing.hpp>
#include <rondo/net/socket.hpp>
#include <rondo/net/unix_address.hpp>
#include <span>
#include <string>
#include <utility>

// What all kinds of Unix socket share.

namespace rondo {

struct credentials {
  pid_t process = 0;
  uid_t user = 0;
  gid_t group = 0;
};

namespace detail {

inline ref_ptr<io_state> make_unix_state(unique_fd socket, std::string name) {
  return make_ref<named_io_state>(std::move(socket), descriptor_kind::socket, std::move(name));
}

inline std::pair<ref_ptr<io_state>, ref_ptr<io_state>> make_unix_pair(int type) {
  constexpr const char* name = "a socket pair";
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  auto [first, second] = own_new_fds(ends, "socketpair");
  return {make_unix_state(std::move(first), name), make_unix_state(std::move(second), name)};
}

/// Whether `address` is a socket file whose socket is gone.
inline bool is_stale(const unix_address& address) {
  struct stat status{};
  if (address.is_abstract() || ::lstat(address.name().c_str(), &status) < 0) return false;
  // A datagram probe is refused only if nothing is bound, and a live server never notices it.
  const unique_fd probe = open_socket(AF_UNIX, SOCK_DGRAM);
  return S_ISSOCK(status.st_mode) && ::connect(probe.get(), address.data(), address.size()) < 0 &&
         errno == ECONNREFUSED;
}

/// Takes the place of a stale socket file, but of nothing else. With no name, the kernel picks an
/// abstract one.
inline unique_fd bind_unix_socket(const unix_address& address, int type) {
  const std::string what = "bind " + address.to_string();
  unique_fd socket = open_socket(AF_UNIX, type);
  if (::bind(check(socket.get(), what), address.data(), address.size()) == 0) return socket;
  const int number = errno;
  if (number != EADDRINUSE || !is_stale(address)) throw_errno(number, what);
  check(::unlink(address.name().c_str()), what);
  check(::bind(socket.get(), address.data(), address.size()), what);
  return socket;
}

/// Adds what Unix streams and datagram sockets both have to a handle.
template <class Handle>
class with_unix_features : public with_socket_options<Handle> {
 public:
  [[nodiscard]] unix_address local_address() const {
    return query_address<unix_address>(this->native_handle(), detail::sys::getsockname);
  }
  [[nodiscard]] unix_address peer_address() const {
    return query_address<unix_address>(this->native_handle(), detail::sys::getpeername);
  }

  /// Who the peer was when it connected, listened or made the pair, as the kernel knows.
  [[nodiscard]] credentials peer_credentials() const {
    const auto peer = this->template get_option<ucred>(SOL_SOCKET, SO_PEERCRED);
    return {peer.pid, peer.uid, peer.gid};
  }

  /// Sends all of `bytes`, at least one, with copies of `descriptors` on the first of them.
  descriptor_send send_descriptors(const_bytes bytes, std::span<const int> descriptors) {
    return {this->state(), bytes, descriptors};
  }
  descriptor_send send_descriptor(const_bytes bytes, int descriptor) {
    return send_descriptors(bytes, {&descriptor, 1});
  }

  /// Reads bytes, and the descriptors that came with them, which any other read would close.
  /// Cancelling loses neither.
  descriptor_receive receive_descriptors(mutable_bytes into) { return {this->state(), into}; }

 protected:
  using with_socket_options<Handle>::with_socket_options;
};

}  // namespace detail
}  // namespace rondo
