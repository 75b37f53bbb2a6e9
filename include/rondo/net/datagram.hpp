#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <optional>
#include <rondo/base/bytes.hpp>
#include <rondo/io/io_state.hpp>
#include <rondo/io/write_operations.hpp>
#include <rondo/net/socket_address.hpp>
#include <string>

namespace rondo {

/// What came with a datagram's bytes.
template <class Address>
struct datagram {
  /// The bytes that were stored. An empty datagram is a datagram like any other.
  std::size_t size = 0;
  /// It was longer than the buffer, and the rest is lost.
  bool truncated = false;
  Address from{};
  /// Of UDP: the local address that it came to, with port 0. Give it as the `from` of the answer,
  /// or a socket that is bound to every address may answer from another.
  std::optional<socket_address> local{};
};

namespace detail {

inline constexpr int datagram_send_flags = MSG_DONTWAIT | MSG_NOSIGNAL;

/// A socket address as the kernel takes and gives it.
template <class T>
concept native_address = requires(const T& address, const sockaddr* native, socklen_t size) {
  T(native, size);
  { address.data() } -> std::same_as<const sockaddr*>;
  { address.size() } -> std::same_as<socklen_t>;
};

/// What a `msghdr` for one datagram points to.
struct message_parts {
  msghdr to_receive(mutable_bytes into) noexcept {
    bytes = {.iov_base = into.data(), .iov_len = into.size()};
    msghdr made = header(&sender, sizeof sender);
    made.msg_control = control.data();
    made.msg_controllen = control.size();
    return made;
  }

  template <native_address Address>
  msghdr to_send(const_bytes payload, const std::optional<Address>& to,
                 const std::optional<socket_address>& from) noexcept {
    bytes = to_iovec(payload);
    msghdr made = to ? header(const_cast<sockaddr*>(to->data()), to->size()) : header(nullptr, 0);
    if (from && from->is_ipv6())
      attach(made, IPPROTO_IPV6, IPV6_PKTINFO, in6_pktinfo{from->ipv6(), from->scope()});
    else if (from)
      attach(made, IPPROTO_IP, IP_PKTINFO, in_pktinfo{0, from->ipv4(), {}});
    return made;
  }

  template <class Info>
  void attach(msghdr& made, int level, int type, const Info& info) noexcept {
    control = {};
    made.msg_control = control.data();
    made.msg_controllen = CMSG_SPACE(sizeof info);
    auto* const part = static_cast<cmsghdr*>(made.msg_control);
    part->cmsg_len = CMSG_LEN(sizeof info);
    part->cmsg_level = level;
    part->cmsg_type = type;
    std::memcpy(CMSG_DATA(part), &info, sizeof info);
  }

  msghdr header(void* address, socklen_t size) noexcept {
    msghdr made{};
    made.msg_name = address;
    made.msg_namelen = size;
    made.msg_iov = &bytes;
    made.msg_iovlen = 1;
    return made;
  }

  iovec bytes;
  sockaddr_storage sender;
  /// Room for the packet information of both families, behind a timestamp or the like.
  alignas(cmsghdr) std::array<char, 160> control;
};

/// The address to answer from. For a broadcast, IPv4 gives that of the interface; a multicast
/// address of IPv6 cannot be a source, so it gives none.
inline std::optional<socket_address> local_address_in(msghdr header) noexcept {
  std::optional<socket_address> found;
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level == IPPROTO_IP && part->cmsg_type == IP_PKTINFO &&
        part->cmsg_len >= CMSG_LEN(sizeof(in_pktinfo))) {
      in_pktinfo info{};
      std::memcpy(&info, CMSG_DATA(part), sizeof info);
      const sockaddr_in four{
          .sin_family = AF_INET, .sin_port = 0, .sin_addr = info.ipi_spec_dst, .sin_zero = {}};
      return socket_address(reinterpret_cast<const sockaddr*>(&four), sizeof four);
    }
    if (part->cmsg_level == IPPROTO_IPV6 && part->cmsg_type == IPV6_PKTINFO &&
        part->cmsg_len >= CMSG_LEN(sizeof(in6_pktinfo))) {
      in6_pktinfo info{};
      std::memcpy(&info, CMSG_DATA(part), sizeof info);
      const sockaddr_in6 six{
          .sin6_family = AF_INET6,
          .sin6_port = 0,
          .sin6_flowinfo = 0,
          .sin6_addr = info.ipi6_addr,
          .sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&info.ipi6_addr) ? info.ipi6_ifindex : 0};
      if (!IN6_IS_ADDR_MULTICAST(&info.ipi6_addr))
        found.emplace(reinterpret_cast<const sockaddr*>(&six), sizeof six);
    }
  }
  return found;
}

template <native_address Address>
datagram<Address> to_datagram(const msghdr& header, std::size_t size) noexcept {
  return {size, (header.msg_flags & MSG_TRUNC) != 0,
          Address(static_cast<const sockaddr*>(header.msg_name), header.msg_namelen),
          local_address_in(header)};
}

template <native_address Address>
class [[nodiscard]] datagram_receive final : public io_operation {
 public:
  datagram_receive(io_state& socket, mutable_bytes into) noexcept
      : io_operation(socket, direction::in, opcode::attempt), into_(into) {}

  [[nodiscard]] datagram<Address> value() const noexcept { return received_; }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "receive on"; }

  int attempt() noexcept override {
    message_parts parts{};
    msghdr header = parts.to_receive(into_);
    // With room for them, a Unix socket would install passed descriptors that nobody closes.
    if constexpr (!std::same_as<Address, socket_address>) header.msg_controllen = 0;
    const int count = result_of(sys::recvmsg(fd(), &header, MSG_DONTWAIT));
    if (count >= 0) received_ = to_datagram<Address>(header, static_cast<std::size_t>(count));
    return count;
  }

  mutable_bytes into_;
  datagram<Address> received_;
};

template <native_address Address>
class [[nodiscard]] datagram_send final : public io_operation {
 public:
  /// With no address, it goes to the socket's peer. Unless `waits`, no room is `EBUSY`.
  datagram_send(io_state& socket, const_bytes bytes, const std::optional<Address>& to,
                bool waits = true, const std::optional<socket_address>& from = {}) noexcept
      : io_operation(socket, direction::out, opcode::attempt),
        bytes_(bytes),
        to_(to),
        from_(from),
        waits_(waits) {}

  [[nodiscard]] std::string describe() const override {
    return to_ ? "send to " + to_->to_string() : io_operation::describe();
  }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "send on"; }

  int attempt() noexcept override {
    message_parts parts{};
    const msghdr header = parts.to_send(bytes_, to_, from_);
    const int count = result_of(sys::sendmsg(fd(), &header, datagram_send_flags));
    return count == -EAGAIN && !waits_ ? -EBUSY : count;
  }

  const_bytes bytes_;
  std::optional<Address> to_;
  std::optional<socket_address> from_;
  bool waits_;
};

}  // namespace detail
}  // namespace rondo
