#pragma once

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <rondo/http/syntax.hpp>
#include <rondo/net/connector.hpp>
#include <string>
#include <string_view>

namespace rondo::http::internal {

/// Whether `host` is an address in `network`, which is an address with an optional `/bits`.
inline bool is_in_network(const std::string& host, std::string_view network) {
  const int family = host.find(':') == npos ? AF_INET : AF_INET6;
  const std::uint64_t all_bits = family == AF_INET ? 32 : 128;
  const std::string base(take_until(network, '/'));
  const std::optional<std::uint64_t> bits = network.empty() ? all_bits : to_count(network);
  std::array<unsigned char, 16> ours{};
  std::array<unsigned char, 16> theirs{};
  if (!bits || *bits > all_bits || ::inet_pton(family, host.c_str(), ours.data()) != 1 ||
      ::inet_pton(family, base.c_str(), theirs.data()) != 1)
    return false;
  for (std::uint64_t bit = 0; bit < *bits; ++bit)
    if (((ours[bit / 8] ^ theirs[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  return true;
}

/// Whether `host` is the name `domain`, or lies under it.
inline bool is_in_domain(std::string_view host, std::string_view domain) {
  if (!skip(domain, "*.")) skip(domain, ".");
  if (domain.ends_with('.')) domain.remove_suffix(1);
  if (host.ends_with('.')) host.remove_suffix(1);
  if (domain.empty() || host.size() < domain.size()) return false;
  const std::string_view front = host.substr(0, host.size() - domain.size());
  return same_name(host.substr(front.size()), domain) && (front.empty() || front.ends_with('.'));
}

inline bool matches_entry(const origin& to, std::string_view entry) {
  std::string_view host = entry;
  std::string_view port;
  if (skip(entry, "[")) {
    host = take_until(entry, ']');
    if (skip(entry, ":")) port = entry;
  } else if (entry.find(':') == entry.rfind(':')) {
    host = take_until(entry, ':');
    port = entry;
  }
  if (!port.empty() && to_count(port) != to.port) return false;
  const bool is_address = is_in_network(to.host, to.host);
  return host == "*" || (is_address ? is_in_network(to.host, host) : is_in_domain(to.host, host));
}

/// Whether a `no_proxy` list, with commas or blanks between its entries, names `to`.
inline bool bypasses_proxy(const origin& to, std::string_view list) {
  constexpr std::string_view separators = ", \t\r\n";
  while (!list.empty()) {
    const std::string_view entry = list.substr(0, list.find_first_of(separators));
    if (!entry.empty() && matches_entry(to, entry)) return true;
    list.remove_prefix(std::min(entry.size() + 1, list.size()));
  }
  return false;
}

}  // namespace rondo::http::internal
