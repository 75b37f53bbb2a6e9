#pragma once

#include <cstdint>
#include <optional>
#include <rondo/http/error.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <vector>

namespace rondo::http::internal {

inline usage_error length_mismatch(const char* message, const char* amount, std::uint64_t length) {
  return usage_error(std::string("rondo: a ") + message + " body has " + amount +
                     " than its Content-Length of " + std::to_string(length));
}

/// The Content-Length that a program has set, if any.
inline std::optional<std::uint64_t> declared_length(const headers& fields) {
  const std::vector<std::string_view> values = fields.get_all("Content-Length");
  if (values.empty()) return std::nullopt;
  const std::optional<std::uint64_t> length = to_count(values.front());
  if (!length || values.size() > 1)
    throw error(errc::bad_length, "send " + quote(values[length ? 1 : 0]));
  return length;
}

}  // namespace rondo::http::internal
