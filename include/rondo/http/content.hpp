#pragma once

#include <concepts>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http {

/// A whole body to send. It takes over a `std::string` that is moved in, and copies any other
/// bytes to pooled memory.
class content {
 public:
  content() noexcept = default;
  content(std::string&& text) noexcept : moved_(std::move(text)) {}

  template <std::convertible_to<const_bytes> Bytes>
    requires(!std::same_as<Bytes, std::string>)
  content(Bytes&& bytes) : copied_(const_bytes(bytes)) {}

  [[nodiscard]] std::string_view view() const noexcept {
    return copied_.empty() ? std::string_view(moved_) : copied_.view();
  }

 private:
  buffer copied_;
  std::string moved_;
};

}  // namespace rondo::http
