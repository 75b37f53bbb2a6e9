#pragma once

#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <new>
#include <rondo/base/error.hpp>
#include <string>
#include <system_error>

namespace rondo::http2 {

namespace internal {

class protocol_errors final : public std::error_category {
 public:
  /// Stands for NO_ERROR, since a code of 0 would mean success.
  static constexpr int no_error = -1;

  [[nodiscard]] const char* name() const noexcept override { return "http2"; }
  [[nodiscard]] std::string message(int value) const override {
    const auto code = static_cast<std::uint32_t>(value == no_error ? 0 : value);
    return std::string("Ended by HTTP/2's ") + ::nghttp2_http2_strerror(code);
  }
  [[nodiscard]] std::error_condition default_error_condition(
      int /*value*/) const noexcept override {
    return std::errc::connection_reset;
  }
};

// Codes compare by the category's address, so every shared object must see the same one.
[[gnu::visibility("default")]] inline const protocol_errors protocol_errors_instance;

inline std::error_code to_error_code(std::uint32_t code) noexcept {
  return {code == NGHTTP2_NO_ERROR ? protocol_errors::no_error : static_cast<int>(code),
          protocol_errors_instance};
}

/// Passes on the result of a call of nghttp2's, or throws if it failed.
inline int check(int result) {
  if (result == NGHTTP2_ERR_NOMEM) throw std::bad_alloc();
  if (result < 0)
    throw error(make_error_code(std::errc::protocol_error), ::nghttp2_strerror(result));
  return result;
}

}  // namespace internal

/// Of a stream or a connection that ended with one of RFC 9113's error codes, which is the value.
/// Each also compares equal to `std::errc::connection_reset`.
[[nodiscard]] inline const std::error_category& error_category() noexcept {
  return internal::protocol_errors_instance;
}

}  // namespace rondo::http2
