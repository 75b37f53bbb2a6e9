#pragma once

#include <concepts>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http {

/// A whole body to send. It takes over a `std::string` or a `buffer` that is moved in, and
/// copies any other bytes to pooled memory.
class content {
 public:
  content() noexcept = default;
  content(std::string&& text) noexcept : moved_(std::move(text)) {}
  content(buffer&& bytes) noexcept : pooled_(std::move(bytes)) {}

  template <std::convertible_to<const_bytes> Bytes>
    requires(!std::same_as<Bytes, std::string> && !std::same_as<Bytes, buffer>)
  content(Bytes&& bytes) : pooled_(const_bytes(bytes)) {}

  [[nodiscard]] std::string_view view() const noexcept {
    return pooled_.empty() ? std::string_view(moved_) : pooled_.view();
  }

 private:
  buffer pooled_;
  std::string moved_;
};

}  // namespace rondo::http
