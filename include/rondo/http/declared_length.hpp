#pragma once

#include <cstdint>
#include <optional>
#include <rondo/http/error.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <vector>

namespace rondo::http::internal {

/// Holds a body to its Content-Length, if it has one.
class length_meter {
 public:
  /// `message` is "request" or "response", for errors.
  length_meter(const char* message, std::optional<std::uint64_t> length) noexcept
      : message_(message), length_(length) {}

  /// Throws if `count` more bytes would be too many.
  void require_room(std::uint64_t count) const {
    if (length_ && count > *length_ - counted_) refuse("more");
  }
  void add(std::uint64_t count) noexcept { counted_ += count; }
  /// Throws if bytes are missing.
  void require_full() const {
    if (length_ && !is_full()) refuse("less");
  }
  /// All three, for a body that is whole.
  void require_exactly(std::uint64_t count) {
    require_room(count);
    add(count);
    require_full();
  }

  [[nodiscard]] bool is_full() const noexcept { return length_ == counted_; }
  [[nodiscard]] std::optional<std::uint64_t> length() const noexcept { return length_; }

 private:
  [[noreturn]] void refuse(const char* amount) const {
    throw usage_error(std::string("rondo: a ") + message_ + " body has " + amount +
                      " than its Content-Length of " + std::to_string(length_.value_or(0)));
  }

  const char* message_;
  std::optional<std::uint64_t> length_;
  std::uint64_t counted_ = 0;
};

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
