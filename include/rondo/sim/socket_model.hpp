#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <rondo/backend/request.hpp>
#include <rondo/backend/socket_calls.hpp>
#include <rondo/base/intrusive_list.hpp>
#include <rondo/sim/network.hpp>
#include <span>
#include <string>
#include <utility>

namespace rondo::detail {

/// For `return refuse_with(...)` in a simulated system call.
inline int refuse_with(int number) noexcept {
  errno = number;
  return -1;
}

/// A machine between two of its crashes.
struct boot {
  /// False once it has crashed. Nothing that is done in its name then has any effect.
  [[nodiscard]] bool is_current() const noexcept { return host->crashes == crashes; }

  machine* host;
  unsigned crashes;
};

/// What simulated TCP and UDP sockets share: names, options, and the requests that wait on them.
/// Hosts have IPv4 addresses, which an IPv6 socket sees as mapped ones.
class ip_socket_model : public simulated_socket,
                        public std::enable_shared_from_this<ip_socket_model> {
 public:
  ip_socket_model(ip_socket_model&&) = delete;
  virtual ~ip_socket_model() {
    const auto [first, last] = owner_.host->bound.equal_range({type_, local_.port});
    const auto own = std::find_if(first, last, [this](auto& each) { return each.second == this; });
    if (own != last) owner_.host->bound.erase(own);
  }

  /// The socket of that type that takes what is sent to `to` on `host`; null for none.
  [[nodiscard]] static ip_socket_model* find(machine& host, int type, ip_port to) noexcept {
    auto [at, last] = host.bound.equal_range({type, to.port});
    for (; at != last; ++at)
      if (at->second->local_.ip == INADDR_ANY || at->second->local_.ip == to.ip) return at->second;
    return nullptr;
  }

  /// Keeps `call` until something happens on this socket, and then puts it in `ready`.
  void park(request& call, intrusive_list<request>& ready) noexcept {
    parked_.push_back(call);
    ready_ = &ready;
  }
  void wake() noexcept {
    if (!parked_.empty()) ready_->splice_back(parked_);
  }

  /// One of `SOL_SOCKET`.
  template <class T = int>
  [[nodiscard]] T option(int name) {
    T value{};
    socklen_t size = sizeof value;
    getsockopt(SOL_SOCKET, name, &value, &size);
    return value;
  }

  int bind(const sockaddr* address, socklen_t /*size*/) final {
    const std::optional<ip_port> wanted = from_native(address);
    if (local_.port != 0) return refuse_with(EINVAL);
    if (!wanted || net_.route(*owner_.host, *wanted) != owner_.host)
      return refuse_with(EADDRNOTAVAIL);
    return take_address(*wanted);
  }

  int getsockname(sockaddr* address, socklen_t* size) final {
    return to_native(local_, address, size);
  }
  int getpeername(sockaddr* address, socklen_t* size) final {
    return peer_ ? to_native(*peer_, address, size) : refuse_with(ENOTCONN);
  }

  // Options are kept, so that they read back, but few have an effect.
  int setsockopt(int level, int name, const void* value, socklen_t size) final {
    options_[{level, name}].assign(static_cast<const char*>(value), size);
    return 0;
  }
  int getsockopt(int level, int name, void* value, socklen_t* size) final {
    std::memset(value, 0, *size);
    if (const auto found = options_.find({level, name}); found != options_.end())
      found->second.copy(static_cast<char*>(value), *size);
    return 0;
  }

  ssize_t send(const void* bytes, std::size_t size, int /*flags*/) final {
    return send_bytes({static_cast<const char*>(bytes), size}, nullptr);
  }
  ssize_t sendmsg(const msghdr* message, int /*flags*/) final {
    // More than any one call takes.
    constexpr std::size_t most = std::size_t{128} << 10;
    std::string all;
    for (const iovec& each : std::span(message->msg_iov, message->msg_iovlen))
      all.append(static_cast<const char*>(each.iov_base),
                 std::min(each.iov_len, most - all.size()));
    return send_bytes(all, static_cast<const sockaddr*>(message->msg_name));
  }
  ssize_t recv(void* into, std::size_t size, int /*flags*/) final {
    msghdr unused{};
    return receive_bytes({into, size}, unused);
  }
  // rondo's receives have one buffer.
  ssize_t recvmsg(msghdr* message, int /*flags*/) final {
    message->msg_controllen = 0;
    return receive_bytes({message->msg_iov->iov_base, message->msg_iov->iov_len}, *message);
  }

  int sendmmsg(mmsghdr* messages, unsigned count, int flags) final {
    return for_each_message({messages, count}, [&](msghdr* each) { return sendmsg(each, flags); });
  }
  int recvmmsg(mmsghdr* messages, unsigned count, int flags, timespec* /*timeout*/) final {
    return for_each_message({messages, count}, [&](msghdr* each) { return recvmsg(each, flags); });
  }

 protected:
  ip_socket_model(network& net, boot owner, int family, int type)
      : net_(net), owner_(owner), family_(family), type_(type) {
    set_option(SO_DOMAIN, family);
    set_option(SO_TYPE, type);
  }

  /// `to` is null for the socket's peer.
  virtual ssize_t send_bytes(std::string_view bytes, const sockaddr* to) = 0;
  /// It fills in the name and the flags of `about`.
  virtual ssize_t receive_bytes(mutable_bytes into, msghdr& about) = 0;

  void set_option(int name, int value) { setsockopt(SOL_SOCKET, name, &value, sizeof value); }
  void inherit_options(const ip_socket_model& listener) {
    options_ = listener.options_;
    set_option(SO_ACCEPTCONN, 0);
  }

  /// Where a packet for `address` goes. Nothing for an IPv6 address but `::1`.
  [[nodiscard]] static std::optional<ip_port> destination(const sockaddr* address) noexcept {
    std::optional<ip_port> to = from_native(address);
    if (to && to->ip == INADDR_ANY) to->ip = INADDR_LOOPBACK;
    return to;
  }

  /// Binds the socket if need be, and gives the address that `to` sees.
  [[nodiscard]] std::optional<ip_port> source_for(ip_port to) {
    if (local_.port == 0 && take_address({}) < 0) return std::nullopt;
    if (local_.ip != INADDR_ANY) return local_;
    return ip_port{to.is_loopback() ? INADDR_LOOPBACK : owner_.host->ip, local_.port};
  }

  int to_native(ip_port address, sockaddr* into, socklen_t* size) const noexcept {
    const sockaddr_in four{AF_INET, htons(address.port), {htonl(address.ip)}, {}};
    sockaddr_in6 six{AF_INET6, htons(address.port), 0, {}, 0};
    if (address.ip == ipv6_loopback) {
      six.sin6_addr = in6addr_loopback;
    } else if (address.ip != INADDR_ANY) {
      six.sin6_addr.s6_addr32[2] = htonl(0xffff);
      six.sin6_addr.s6_addr32[3] = four.sin_addr.s_addr;
    }
    const socklen_t full = family_ == AF_INET ? sizeof four : sizeof six;
    const void* const chosen = family_ == AF_INET ? static_cast<const void*>(&four) : &six;
    std::memcpy(into, chosen, std::min(std::exchange(*size, full), full));
    return 0;
  }

  network& net_;
  boot owner_;
  int family_;
  ip_port local_;
  std::optional<ip_port> peer_;

 private:
  /// The loopback address that stands for `::1`.
  static constexpr std::uint32_t ipv6_loopback = 0x7fff'fffe;

  static std::optional<ip_port> from_native(const sockaddr* address) noexcept {
    if (address->sa_family == AF_INET) {
      sockaddr_in four{};
      std::memcpy(&four, address, sizeof four);
      return ip_port{ntohl(four.sin_addr.s_addr), ntohs(four.sin_port)};
    }
    sockaddr_in6 six{};
    std::memcpy(&six, address, sizeof six);
    if (IN6_IS_ADDR_LOOPBACK(&six.sin6_addr)) return ip_port{ipv6_loopback, ntohs(six.sin6_port)};
    if (!IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr) && !IN6_IS_ADDR_V4MAPPED(&six.sin6_addr))
      return {};
    return ip_port{ntohl(six.sin6_addr.s6_addr32[3]), ntohs(six.sin6_port)};
  }

  static int for_each_message(std::span<mmsghdr> messages, auto call) {
    int done = 0;
    for (mmsghdr& each : messages) {
      const ssize_t count = call(&each.msg_hdr);
      if (count < 0) return done > 0 ? done : -1;
      each.msg_len = static_cast<unsigned>(count);
      ++done;
    }
    return done;
  }

  [[nodiscard]] bool clashes_with(ip_socket_model& other, std::uint32_t ip) {
    const bool overlaps =
        ip == INADDR_ANY || other.local_.ip == INADDR_ANY || other.local_.ip == ip;
    return overlaps && (option(SO_REUSEPORT) == 0 || other.option(SO_REUSEPORT) == 0);
  }

  int take_address(ip_port wanted) {
    constexpr unsigned first_ephemeral = 32'768;
    constexpr unsigned ephemeral_count = 28'232;
    if (!owner_.is_current()) return refuse_with(ENETDOWN);
    machine& host = *owner_.host;
    for (unsigned tries = 0; wanted.port == 0 && tries < ephemeral_count; ++tries) {
      const auto port =
          static_cast<std::uint16_t>(first_ephemeral + host.next_port++ % ephemeral_count);
      if (!host.bound.contains({type_, port})) wanted.port = port;
    }
    const auto [first, last] = host.bound.equal_range({type_, wanted.port});
    const auto clashes = [&](const auto& each) { return clashes_with(*each.second, wanted.ip); };
    if (wanted.port == 0 || std::any_of(first, last, clashes)) return refuse_with(EADDRINUSE);
    host.bound.emplace(std::pair(type_, wanted.port), this);
    local_ = wanted;
    return 0;
  }

  int type_;
  std::map<std::pair<int, int>, std::string> options_;
  intrusive_list<request> parked_;
  intrusive_list<request>* ready_ = nullptr;
};

}  // namespace rondo::detail
