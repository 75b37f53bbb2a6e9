#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <rondo/http/files/conditions.hpp>
#include <rondo/http/h1/request_parser.hpp>
#include <rondo/http/path_pattern.hpp>
#include <rondo/http/url.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/net/unix_address.hpp>
#include <string>
#include <string_view>

#include "property.hpp"

// The parsers that take their input whole.

namespace fuzz {

namespace http = rondo::http;

/// Nothing if `parse` refuses its input, which it may do only with `code`.
template <std::invocable Parse>
std::optional<std::invoke_result_t<Parse>> unless_refused(auto code, Parse parse) {
  try {
    return parse();
  } catch (const rondo::error& refusal) {
    require(refusal.code() == code);
    return std::nullopt;
  }
}

/// A URL must read back as itself, and as what a server sees of a request for it.
inline void check_url(const http::url& parsed) {
  require(http::url(parsed.to_string()) == parsed);
  const std::string head =
      "GET " + parsed.target() + " HTTP/1.1\r\nHost: " + parsed.authority() + "\r\n\r\n";
  http::request_parser server;
  require(server.parse(head) && !server.failed() && server.head().size == head.size());
  require(server.head().path == parsed.path() && server.head().query == parsed.query_string());
}

inline void check_escapes(std::string_view text) {
  const std::string escaped = http::percent_encode(text);
  require(http::percent_decode(escaped) == text);
  require(http::find_in_query("a=b&c=" + escaped, "c") == text);
  for (const auto& [name, value] : http::parse_query(text))
    require(name.size() + value.size() <= text.size());
}

/// A URL, and on a second line a reference from there.
inline void url(std::string_view input) {
  const exact_copy text(http::internal::take_until(input, '\n'));
  check_escapes(input);
  const auto base = unless_refused(http::errc::bad_url, [&] { return http::url(text); });
  if (!base) return;
  check_url(*base);
  check_url(base->with_query(input, input));
  http::internal::match_path(input, base->path(), [&](std::string_view, std::string_view value) {
    require(base->path().find(value) != std::string::npos);
  });
  const auto next = unless_refused(http::errc::bad_url, [&] { return base->resolve(input); });
  if (!next) return;
  check_url(*next);
  const bool names_a_host = input.starts_with("//") || input.find(':') != std::string_view::npos;
  require(names_a_host || next->origin() == base->origin());
}

/// RFC 9110 14.1.2, for the plain form with small numbers.
inline void check_plain_range(const std::string& value, std::uint64_t size,
                              std::optional<http::internal::byte_range> chosen) {
  unsigned first = 0;
  unsigned last = 0;
  if (std::sscanf(value.c_str(), "bytes=%9u-%9u", &first, &last) != 2 ||
      value != "bytes=" + std::to_string(first) + '-' + std::to_string(last))
    return;
  require(chosen.has_value() == (first <= last && size > 0));
  if (!chosen) return;
  require((chosen->count == 0) == (first >= size));
  if (first < size)
    require(chosen->offset == first && first + chosen->count == std::min(last + 1UL, size));
}

/// A byte that picks the file's size, and then a request's fields.
inline void range(std::string_view input) {
  constexpr std::array<std::uint64_t, 5> sizes{1000, 0, 1, std::uint64_t{1} << 32, INT64_MAX};
  const std::uint64_t size = sizes[take_choice(input, sizes.size())];
  const http::headers_view fields(input);
  const http::internal::validators current{
      "\"tag\"", std::chrono::sys_seconds(std::chrono::seconds(784'111'777))};
  const int verdict = http::internal::check_preconditions(fields, current);
  if (verdict == 304)
    require(fields.contains("If-None-Match") || fields.contains("If-Modified-Since"));
  if (verdict == 412)
    require(fields.contains("If-Match") || fields.contains("If-Unmodified-Since"));
  const auto chosen = http::internal::choose_range(fields, current, size);
  require(!chosen || (chosen->offset <= size && chosen->count <= size - chosen->offset));
  if (!fields.contains("If-Range"))
    check_plain_range(std::string(fields.get("Range").value_or("")), size, chosen);
  for (const http::field each : fields) {
    const auto moment = http::parse_date(exact_copy(each.value));
    // Dates outside these years are written as the nearest inside.
    if (moment && *moment >= std::chrono::sys_seconds() &&
        *moment < std::chrono::sys_days(std::chrono::year(10'000) / 1 / 1))
      require(http::parse_date(http::format_date(*moment)) == moment);
  }
}

inline void address(std::string_view input) {
  using rondo::endpoint;
  using rondo::socket_address;
  using rondo::unix_address;
  const auto place =
      unless_refused(std::errc::invalid_argument, [&] { return endpoint::parse(input); });
  if (place) {
    const endpoint again = endpoint::parse(place->to_string());
    require(again.host == place->host && again.port == place->port);
  }
  if (const auto numeric = socket_address::parse(place ? place->host : input, 80)) {
    const endpoint written = endpoint::parse(numeric->to_string());
    require(socket_address(written.host, written.port) == *numeric);
    require(socket_address(numeric->data(), numeric->size()) == *numeric);
  }
  if (const auto authority = http::internal::parse_authority(input))
    require(input.starts_with(authority->host) &&
            (!authority->host.starts_with('[') || socket_address::parse(authority->host, 0)));
  // The kernel gives a Unix socket's name as bytes and a length.
  const auto* const native = reinterpret_cast<const sockaddr*>(input.data());
  const unix_address local(native, static_cast<socklen_t>(input.size()));
  require(unix_address(local.data(), local.size()) == local);
  require(local.to_string().find('\0') == std::string::npos);
}

}  // namespace fuzz
