#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/http/error.hpp>
#include <rondo/http/escape.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>
#include <type_traits>

namespace rondo::http {

enum class same_site : std::uint8_t { lax, strict, none };

/// A cookie to set (RFC 6265).
struct cookie {
  std::string_view name{};
  /// Any text. What a cookie cannot hold is percent-encoded, and `request::cookie` decodes it.
  std::string_view value{};
  /// With none, it lasts until the browser closes. 0 removes the cookie.
  std::optional<std::chrono::seconds> max_age{};
  std::string_view path = "/";
  /// Empty for this host alone.
  std::string_view domain{};
  /// It is always on where browsers demand it: with `same_site::none`, and for a name that begins
  /// with `__Secure-` or `__Host-`.
  bool secure = false;
  bool http_only = true;
  http::same_site same_site = http::same_site::lax;
};
static_assert(std::is_trivially_copyable_v<cookie>);

namespace internal {

/// The value of a Set-Cookie field.
inline std::string format_cookie(const cookie& given) {
  // Browsers drop a larger one without a word.
  constexpr std::size_t max_size = 4096;
  static constexpr char_set value_octets = alphanumerics.with("!#$&'()*+-./:<=>?@[]^_`{|}~");
  const auto refuse = [&given](const char* why) {
    throw error(errc::bad_field, "set the cookie " + quote(given.name) + why);
  };
  if (!is_token(given.name)) refuse(", whose name is no token");
  std::string line = std::string(given.name) + '=' + escape_all_but(value_octets, given.value);
  if (line.size() > max_size + 1) refuse(", which is over 4096 bytes");
  if (given.path.find(';') != npos || given.domain.find(';') != npos)
    refuse(", whose path or domain has a semicolon");
  if (given.max_age)
    line.append("; Max-Age=")
        .append(std::to_string(std::max<std::int64_t>(given.max_age->count(), 0)));
  if (!given.path.empty()) line.append("; Path=").append(given.path);
  if (!given.domain.empty()) line.append("; Domain=").append(given.domain);
  const bool is_host_only = same_name(given.name.substr(0, 7), "__Host-");
  if (is_host_only && (given.path != "/" || !given.domain.empty()))
    refuse(", which browsers take only with the path / and no domain");
  if (given.secure || given.same_site == same_site::none || is_host_only ||
      same_name(given.name.substr(0, 9), "__Secure-"))
    line += "; Secure";
  if (given.http_only) line += "; HttpOnly";
  if (given.same_site == same_site::lax) return line + "; SameSite=Lax";
  return line + (given.same_site == same_site::strict ? "; SameSite=Strict" : "; SameSite=None");
}

inline std::optional<std::string> find_cookie(headers_view fields, std::string_view name) {
  for (field each : fields) {
    while (!each.value.empty() && same_name(each.name, "Cookie")) {
      const std::string_view pair = take_until(each.value, ';');
      const std::size_t equals = pair.find('=');
      if (equals == npos || trim(pair.substr(0, equals)) != name) continue;
      std::string_view value = trim(pair.substr(equals + 1));
      if (value.size() >= 2 && value.starts_with('"') && value.ends_with('"'))
        value = value.substr(1, value.size() - 2);
      return percent_decode(value);
    }
  }
  return std::nullopt;
}

}  // namespace internal
}  // namespace rondo::http
