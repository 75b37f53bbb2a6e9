#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <optional>
#include <rondo/io/io_handle.hpp>
#include <rondo/net/datagram.hpp>
#include <rondo/net/dns.hpp>
#include <rondo/net/socket.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/net/udp_batch.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace rondo {

struct udp_options {
  /// Lets several sockets bind the address. Each gets every multicast and broadcast datagram.
  bool reuse_address = false;
  /// Lets several sockets bind the port, and has the kernel share senders among them.
  bool reuse_port = false;
  /// Otherwise `::` takes IPv4 datagrams too.
  bool ipv6_only = false;
};
static_assert(detail::option_struct<udp_options>);

/// A UDP socket. A datagram is sent or received whole or, if cancelled, not at all.
class udp_socket
    : public detail::with_socket_options<detail::io_handle<udp_socket, detail::ip_socket_state>> {
 public:
  udp_socket() noexcept = default;

  /// Port 0 picks a free one. It needs no loop and does not suspend, so a host that is a name is
  /// looked up on the calling thread.
  [[nodiscard]] static udp_socket bind(std::string_view host, std::uint16_t port,
                                       udp_options options = {}) {
    return bind(detail::address_to_bind(host, port), options);
  }

  [[nodiscard]] static udp_socket bind(const socket_address& address, udp_options options = {}) {
    const std::string what = "bind " + address.to_string();
    unique_fd socket = detail::open_socket(address.family(), SOCK_DGRAM);
    const int fd = detail::check(socket.get(), what);
    detail::set_socket_option(fd, SOL_SOCKET, SO_REUSEADDR, int{options.reuse_address});
    detail::set_socket_option(fd, SOL_SOCKET, SO_REUSEPORT, int{options.reuse_port});
    if (address.is_ipv6())
      detail::set_socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, int{options.ipv6_only});
    detail::check(detail::sys::bind(fd, address.data(), address.size()), what);
    return udp_socket(std::move(socket));
  }

  /// Takes over a UDP socket, and makes it non-blocking.
  [[nodiscard]] static udp_socket adopt(unique_fd socket) {
    detail::prepare_adopted(socket.get(), false, SOCK_DGRAM, false, "a UDP socket");
    return udp_socket(std::move(socket));
  }

  /// From now on only `peer` is heard, and `send` goes there. If nothing listens there, a later
  /// operation fails with `connection_refused`.
  void connect(const socket_address& peer) {
    detail::check(detail::sys::connect(native_handle(), peer.data(), peer.size()),
                  "connect " + peer.to_string());
    unclaimed_state().address = peer;
  }

  [[nodiscard]] socket_address local_address() const {
    return detail::query_address(native_handle(), detail::sys::getsockname);
  }
  [[nodiscard]] socket_address peer_address() const {
    return detail::query_address(native_handle(), detail::sys::getpeername);
  }

  detail::datagram_send<socket_address> send(const_bytes bytes) {
    return {state(), bytes, std::nullopt};
  }
  /// `from` is the local address to send from, such as the `local` of the datagram that this
  /// answers.
  detail::datagram_send<socket_address> send_to(const_bytes bytes, const socket_address& to,
                                                const std::optional<socket_address>& from = {}) {
    return {state(), bytes, to, true, from};
  }

  /// Stores the next datagram and gives its size, its sender and whether it fitted.
  detail::datagram_receive<socket_address> receive_from(mutable_bytes into) {
    return {state(), into};
  }

  /// Waits for one datagram, takes those that are there with it, and gives how many slots it
  /// filled.
  detail::batch_receive receive_many(std::span<udp_slot> slots) { return {state(), slots}; }

  /// Sends the first message and as many more as it can, and gives the count. A failure is the
  /// first message's.
  detail::batch_send send_many(std::span<const udp_message> messages) {
    return {state(), messages};
  }

  void set_broadcast(bool allowed) {
    if (allowed) detail::require_real("broadcast");
    set_option(SOL_SOCKET, SO_BROADCAST, int{allowed});
  }
  void set_ttl(std::uint8_t hops) { set_ip_option(IP_TTL, IPV6_UNICAST_HOPS, hops); }

  /// The default is 1, which keeps multicast on the local network.
  void set_multicast_ttl(std::uint8_t hops) {
    set_ip_option(IP_MULTICAST_TTL, IPV6_MULTICAST_HOPS, hops);
  }
  /// Whether this machine hears its own multicast, as it does by default.
  void set_multicast_loop(bool on) { set_ip_option(IP_MULTICAST_LOOP, IPV6_MULTICAST_LOOP, on); }

  /// Where multicast is sent. Interfaces go by name, such as `eth0`; with none, routing decides.
  void set_multicast_interface(const std::string& interface) {
    const auto index = static_cast<int>(index_of(interface, "send multicast"));
    set_option(IPPROTO_IP, IP_MULTICAST_IF, ip_mreqn{{}, {}, index});
    if (is_ipv6()) set_option(IPPROTO_IPV6, IPV6_MULTICAST_IF, index);
  }

  /// With a `source`, only that host's datagrams to the group are received.
  void join_group(std::string_view group, const std::string& interface = {},
                  std::string_view source = {}) {
    change_membership("join", source.empty() ? MCAST_JOIN_GROUP : MCAST_JOIN_SOURCE_GROUP, group,
                      interface, source);
  }
  void leave_group(std::string_view group, const std::string& interface = {},
                   std::string_view source = {}) {
    change_membership("leave", source.empty() ? MCAST_LEAVE_GROUP : MCAST_LEAVE_SOURCE_GROUP, group,
                      interface, source);
  }

 private:
  explicit udp_socket(unique_fd socket)
      : with_socket_options(
            detail::make_ref<detail::ip_socket_state>(std::move(socket), socket_address())) {
    unclaimed_state().address = local_address();
    set_ip_option(IP_PKTINFO, IPV6_RECVPKTINFO, 1);
  }

  [[nodiscard]] bool is_ipv6() const { return get_option(SOL_SOCKET, SO_DOMAIN) == AF_INET6; }

  // An IPv6 socket may carry both families.
  void set_ip_option(int for_ipv4, int for_ipv6, int value) {
    set_option(IPPROTO_IP, for_ipv4, value);
    if (is_ipv6()) set_option(IPPROTO_IPV6, for_ipv6, value);
  }

  static unsigned index_of(const std::string& interface, const std::string& what) {
    if (interface.empty()) return 0;
    const unsigned index = ::if_nametoindex(interface.c_str());
    if (index == 0) detail::throw_errno(ENODEV, what + " on " + interface);
    return index;
  }

  void change_membership(const char* verb, int change, std::string_view group,
                         const std::string& interface, std::string_view source) {
    detail::require_real("multicast");
    const std::string what = verb + (" group " + std::string(group));
    const socket_address address(group, 0);
    const socket_address sender = source.empty() ? address : socket_address(source, 0);
    // A `group_req` is the first part of this.
    group_source_req request{};
    request.gsr_interface = index_of(interface, what);
    std::memcpy(&request.gsr_group, address.data(), address.size());
    std::memcpy(&request.gsr_source, sender.data(), sender.size());
    const int level = address.is_ipv6() ? int{IPPROTO_IPV6} : int{IPPROTO_IP};
    const socklen_t size = source.empty() ? sizeof(group_req) : sizeof request;
    detail::check(detail::sys::setsockopt(native_handle(), level, change, &request, size), what);
  }
};

}  // namespace rondo
