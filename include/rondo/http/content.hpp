#pragma once

#include <concepts>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http {

namespace internal {
class stored_content;
}

/// A parameter that takes a whole body to send. A `std::string` or a `buffer` that is moved in is
/// taken over, a literal is referred to, and any other bytes are copied.
class content {
 public:
  content() noexcept = default;
  content(std::string&& text) noexcept : string_(&text) {}
  content(buffer&& bytes) noexcept : buffer_(&bytes) {}

  template <std::size_t Size>
  consteval content(const char (&literal)[Size]) noexcept : bytes_(literal), is_static_(true) {}

  template <std::convertible_to<const_bytes> Bytes>
    requires(!std::same_as<Bytes, std::string> && !std::same_as<Bytes, buffer> &&
             !std::same_as<std::remove_extent_t<std::remove_reference_t<Bytes>>, const char>)
  content(Bytes&& bytes) noexcept : bytes_(bytes) {}

 private:
  friend internal::stored_content;

  const_bytes bytes_;
  std::string* string_ = nullptr;
  buffer* buffer_ = nullptr;
  bool is_static_ = false;
};

namespace internal {

class stored_content {
 public:
  stored_content() noexcept = default;

  explicit stored_content(const content& given) {
    if (given.is_static_)
      literal_ = given.bytes_.view();
    else if (given.string_ != nullptr)
      moved_ = std::move(*given.string_);
    else if (given.buffer_ != nullptr)
      pooled_ = std::move(*given.buffer_);
    else
      pooled_.append(given.bytes_);
  }

  [[nodiscard]] std::string_view view() const noexcept {
    if (!literal_.empty()) return literal_;
    return pooled_.empty() ? std::string_view(moved_) : pooled_.view();
  }

 private:
  std::string_view literal_;
  buffer pooled_;
  std::string moved_;
};

}  // namespace internal

}  // namespace rondo::http
