#pragma once

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>
#include <rondo/base/error.hpp>
#include <string>
#include <string_view>

namespace rondo {
namespace detail {

/// The whole of `text` as a decimal number.
template <std::unsigned_integral T>
std::optional<T> parse_decimal(std::string_view text) noexcept {
  T number{};
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number);
  if (problem != std::errc{} || end != text.end()) return std::nullopt;
  return number;
}

constexpr std::string_view without_brackets(std::string_view host) noexcept {
  if (host.size() < 2 || !host.starts_with('[') || !host.ends_with(']')) return host;
  return host.substr(1, host.size() - 2);
}

}  // namespace detail

/// A host, by name or number, and a port.
struct endpoint {
  endpoint(std::string_view name, std::uint16_t number)
      : host(detail::without_brackets(name)), port(number) {}

  /// Reads `HOST:PORT`, with an IPv6 address in brackets.
  [[nodiscard]] static endpoint parse(std::string_view text) {
    const std::size_t colon = text.rfind(':');
    const std::string_view name = text.substr(0, colon);
    const auto number = detail::parse_decimal<std::uint16_t>(text.substr(colon + 1));
    const std::string_view bare = detail::without_brackets(name);
    if (colon == std::string_view::npos || !number || bare.empty() ||
        bare.find_first_of(bare == name ? ":[]" : "[]") != std::string_view::npos)
      detail::throw_errno(EINVAL, '"' + std::string(text) + "\" is not HOST:PORT or [IPV6]:PORT");
    return {name, *number};
  }

  [[nodiscard]] std::string to_string() const {
    const bool bracketed = host.find(':') != std::string::npos;
    return (bracketed ? '[' + host + ']' : host) + ':' + std::to_string(port);
  }

  std::string host;
  std::uint16_t port;
};

/// An IPv4 or IPv6 address and a port.
class socket_address {
 public:
  /// `0.0.0.0:0`
  socket_address() noexcept { v6_.sin6_family = AF_INET; }

  /// From a numeric host such as `127.0.0.1`, `::1` or `fe80::1%eth0`; throws for anything else.
  socket_address(std::string_view host, std::uint16_t port) {
    if (!assign(host))
      detail::throw_errno(EINVAL, '"' + std::string(host) + "\" is not an IP address");
    set_port(port);
  }

  socket_address(const sockaddr* native, socklen_t size) noexcept {
    std::memcpy(&v6_, native, std::min<std::size_t>(size, sizeof v6_));
  }

  /// Nothing unless `host` is numeric.
  [[nodiscard]] static std::optional<socket_address> parse(std::string_view host,
                                                           std::uint16_t port) {
    socket_address parsed;
    if (!parsed.assign(host)) return std::nullopt;
    parsed.set_port(port);
    return parsed;
  }

  [[nodiscard]] int family() const noexcept { return v6_.sin6_family; }
  [[nodiscard]] bool is_ipv6() const noexcept { return family() == AF_INET6; }
  [[nodiscard]] std::uint16_t port() const noexcept { return ntohs(v6_.sin6_port); }
  void set_port(std::uint16_t port) noexcept { v6_.sin6_port = htons(port); }

  [[nodiscard]] std::string host() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (!is_ipv6()) {
      // Servers do this for each request, and inet_ntop's sprintf takes ten times as long.
      char* end = text.data();
      for (const int shift : {24, 16, 8, 0}) {
        end = std::to_chars(end, end + 3, (ntohl(ipv4().s_addr) >> shift) & 0xff).ptr;
        *end++ = '.';
      }
      return {text.data(), end - 1};
    }
    ::inet_ntop(AF_INET6, &v6_.sin6_addr, text.data(), text.size());
    if (scope() == 0) return text.data();
    return text.data() + ('%' + std::to_string(scope()));
  }

  /// `127.0.0.1:80` or `[::1]:80`
  [[nodiscard]] std::string to_string() const { return endpoint(host(), port()).to_string(); }

  [[nodiscard]] const sockaddr* data() const noexcept {
    return reinterpret_cast<const sockaddr*>(&v6_);
  }
  [[nodiscard]] socklen_t size() const noexcept {
    return is_ipv6() ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
  }

  /// The address alone, for the family that this is.
  [[nodiscard]] in_addr ipv4() const noexcept { return {v6_.sin6_flowinfo}; }
  [[nodiscard]] in6_addr ipv6() const noexcept { return v6_.sin6_addr; }
  /// The interface of a link-local IPv6 address, or 0.
  [[nodiscard]] unsigned scope() const noexcept { return is_ipv6() ? v6_.sin6_scope_id : 0; }

  bool operator==(const socket_address& other) const noexcept {
    if (family() != other.family() || port() != other.port()) return false;
    if (!is_ipv6()) return ipv4().s_addr == other.ipv4().s_addr;
    return scope() == other.scope() &&
           std::memcmp(&v6_.sin6_addr, &other.v6_.sin6_addr, sizeof(in6_addr)) == 0;
  }

 private:
  static_assert(offsetof(sockaddr_in, sin_addr) == offsetof(sockaddr_in6, sin6_flowinfo));

  bool assign(std::string_view host) {
    if (host.find('\0') != std::string_view::npos) return false;
    v6_.sin6_family = AF_INET;
    if (::inet_pton(AF_INET, std::string(host).c_str(), &v6_.sin6_flowinfo) == 1) return true;
    v6_.sin6_family = AF_INET6;
    host = detail::without_brackets(host);
    const std::size_t percent = host.find('%');
    const std::string number(host.substr(0, percent));
    if (::inet_pton(AF_INET6, number.c_str(), &v6_.sin6_addr) != 1) return false;
    if (percent == std::string_view::npos) return true;
    const std::string zone(host.substr(percent + 1));
    const auto index = detail::parse_decimal<std::uint32_t>(zone);
    v6_.sin6_scope_id = index ? *index : ::if_nametoindex(zone.c_str());
    return v6_.sin6_scope_id != 0;
  }

  // The larger of the two forms; an IPv4 address lies where this has its flow label.
  sockaddr_in6 v6_{};
};

}  // namespace rondo
