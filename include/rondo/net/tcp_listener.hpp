#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <climits>
#include <cstdint>
#include <rondo/net/dns.hpp>
#include <rondo/net/socket.hpp>
#include <rondo/net/socket_listener.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <string>
#include <string_view>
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
    : public detail::with_socket_options<detail::listener_handle<tcp_listener, tcp_stream>> {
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
    detail::check(detail::sys::bind(fd, address.data(), address.size()), what);
    detail::check(detail::sys::listen(fd, options.backlog), what);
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

  /// As `setsockopt`. Connections inherit the option, also those that wait to be accepted already.
  template <detail::option_value T>
  void set_option(int level, int name, const T& value) {
    with_socket_options::set_option(level, name, value);
    // Of a listener, this field is the length of its backlog.
    if constexpr (std::same_as<T, int>)
      unclaimed_state().pass_on_option(level, name, value,
                                       get_option<tcp_info>(IPPROTO_TCP, TCP_INFO).tcpi_unacked);
  }

 private:
  explicit tcp_listener(unique_fd socket)
      : tcp_listener(detail::query_address(socket.get(), detail::sys::getsockname), socket) {}

  tcp_listener(const socket_address& bound, unique_fd& socket)
      : with_socket_options(
            detail::make_ref<detail::listener_state>(std::move(socket), bound.to_string())) {
    unclaimed_state().address = bound;
    detail::set_tcp_defaults(*this);
  }
};

}  // namespace rondo
