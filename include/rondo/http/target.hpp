#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <optional>
#include <rondo/http/syntax.hpp>
#include <string_view>

// The grammar of a request's target (RFC 9112 3.2) and of Host.

namespace rondo::http::internal {

struct authority {
  /// An IPv6 address keeps its brackets.
  std::string_view host;
  std::optional<std::uint16_t> port;
};

inline bool is_ipv6_address(std::string_view text) noexcept {
  std::array<char, INET6_ADDRSTRLEN> terminated{};
  if (text.size() >= terminated.size() || text.find('\0') != npos) return false;
  text.copy(terminated.data(), text.size());
  in6_addr address{};
  return ::inet_pton(AF_INET6, terminated.data(), &address) == 1;
}

inline std::optional<authority> parse_authority(std::string_view text) noexcept {
  authority parsed;
  if (text.starts_with('[')) {
    const std::size_t end = text.find(']');
    if (end == npos || !is_ipv6_address(text.substr(1, end - 1))) return std::nullopt;
    parsed.host = text.substr(0, end + 1);
    text.remove_prefix(end + 1);
  } else {
    parsed.host = take_escaped(text, host_chars);
  }
  if (text.empty()) return parsed;
  if (parsed.host.empty() || !skip(text, ":")) return std::nullopt;
  if (text.empty()) return parsed;
  const std::optional<std::uint64_t> port = to_count(text);
  if (!port || *port > UINT16_MAX) return std::nullopt;
  parsed.port = static_cast<std::uint16_t>(*port);
  return parsed;
}

struct target_parts {
  std::string_view authority;
  std::string_view path;
  std::string_view query;
};

/// False if `target` is malformed, or of a form that `method` does not take.
inline bool split_target(std::string_view method, std::string_view target,
                         target_parts& parts) noexcept {
  if (method == "CONNECT") {
    parts.authority = target;
    const std::optional<authority> parsed = parse_authority(target);
    return parsed && parsed->port;
  }
  if (target == "*") {
    parts.path = target;
    return method == "OPTIONS";
  }
  if (!target.starts_with('/')) {
    const std::string_view scheme = take_until(target, ':');
    constexpr char_set letters = char_set().with('a', 'z').with('A', 'Z');
    if (scheme.empty() || !letters.covers(scheme) || !skip(target, "//")) return false;
    parts.authority = target.substr(0, target.find_first_of("/?"));
    target.remove_prefix(parts.authority.size());
    if (parts.authority.empty() || !parse_authority(parts.authority)) return false;
  }
  parts.path = take_escaped(target, received_path_chars);
  if (parts.path.empty()) parts.path = "/";
  if (skip(target, "?")) parts.query = received_query_chars.take(target);
  // A fragment should not have been sent, and means nothing to a server.
  while (skip(target, "#")) received_query_chars.take(target);
  return target.empty();
}

}  // namespace rondo::http::internal
