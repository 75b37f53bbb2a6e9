#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdint>
#include <rondo/net/dns.hpp>
#include <rondo/net/listener.hpp>
#include <rondo/net/socket.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace rondo {

struct listen_options {
  /// Connections that may wait to be accepted. The kernel caps it at `net.core.somaxconn`.
  int backlog = INT_MAX;
  /// Lets several listeners bind the port, and has the kernel share connections among them.
  bool reuse_port = false;
  /// Otherwise `::` takes IPv4 connections too.
  bool ipv6_only = false;
};
static_assert(detail::option_struct<listen_options>);

/// A listening TCP socket.
class tcp_listener
    : public detail::with_socket_options<
          detail::listener_handle<tcp_listener, tcp_stream, detail::ip_socket_state>> {
 public:
  tcp_listener() noexcept = default;

  /// Port 0 picks a free one. It needs no loop and does not suspend, so a host that is a name is
  /// looked up on the calling thread.
  [[nodiscard]] static tcp_listener bind(std::string_view host, std::uint16_t port,
                                         listen_options options = {}) {
    return bind(detail::address_to_bind(host, port), options);
  }

  [[nodiscard]] static tcp_listener bind(const socket_address& address,
                                         listen_options options = {}) {
    const std::string what = "bind " + address.to_string();
    unique_fd socket = detail::open_socket(address.family(), SOCK_STREAM);
    const int fd = detail::check(socket.get(), what);
    detail::set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (options.reuse_port) detail::set_socket_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (address.is_ipv6())
      detail::set_socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, static_cast<int>(options.ipv6_only));
    bind_patiently(fd, address, what);
    detail::check(::listen(fd, options.backlog), what);
    return tcp_listener(std::move(socket));
  }

  /// Takes over a listening TCP socket, and makes it non-blocking.
  [[nodiscard]] static tcp_listener adopt(unique_fd socket) {
    detail::prepare_adopted(socket.get(), false, SOCK_STREAM, true, "a TCP listener");
    tcp_listener adopted(std::move(socket));
    adopted.unclaimed_state().shared = true;
    return adopted;
  }

  [[nodiscard]] socket_address local_address() const { return unclaimed_state().address; }

 private:
  explicit tcp_listener(unique_fd socket)
      : with_socket_options(
            detail::make_ref<detail::ip_socket_state>(std::move(socket), socket_address())) {
    unclaimed_state().address = detail::query_address(native_handle(), &::getsockname);
    set_option(IPPROTO_TCP, TCP_NODELAY, 1);
  }

  // The kernel takes some milliseconds to tear down a dead process's ring, and until then a
  // pending accept keeps its port.
  static void bind_patiently(int fd, const socket_address& address, const std::string& what) {
    const time_point give_up = clock::now() + std::chrono::milliseconds(200);
    while (::bind(fd, address.data(), address.size()) < 0) {
      const int number = errno;
      if (number != EADDRINUSE || clock::now() > give_up) detail::throw_errno(number, what);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
};

}  // namespace rondo
