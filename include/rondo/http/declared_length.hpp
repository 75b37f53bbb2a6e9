#pragma once

#include <cstdint>
#include <optional>
#include <rondo/http/error.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/syntax.hpp>
#include <string>

namespace rondo::http::internal {

inline usage_error length_mismatch(const char* message, const char* amount, std::uint64_t length) {
  return usage_error(std::string("rondo: a ") + message + " body has " + amount +
                     " than its Content-Length of " + std::to_string(length));
}

/// The Content-Length that a program has set, if any.
inline std::optional<std::uint64_t> declared_length(headers_view fields) {
  std::optional<std::uint64_t> length;
  for (const field each : fields) {
    if (!is_named(each.name, "content-length")) continue;
    const bool repeated = length.has_value();
    length = to_count(each.value);
    if (repeated || !length) throw error(errc::bad_length, "send " + quote(each.value));
  }
  return length;
}

}  // namespace rondo::http::internal
