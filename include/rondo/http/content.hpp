#pragma once

#include <concepts>
#include <memory>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/lowlevel/operation.hpp>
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
    if (given.is_static_) {
      view_ = given.bytes_.view();
    } else if (given.string_ != nullptr) {
      owner_ = std::make_unique<owner>(buffer(), std::move(*given.string_));
      view_ = owner_->text;
    } else {
      buffer bytes = given.buffer_ != nullptr ? std::move(*given.buffer_) : buffer(given.bytes_);
      view_ = bytes.view();
      if (bytes) owner_ = std::make_unique<owner>(std::move(bytes), std::string());
    }
  }

  stored_content(stored_content&& other) noexcept
      : view_(std::exchange(other.view_, {})), owner_(std::move(other.owner_)) {}

  stored_content& operator=(stored_content&& other) noexcept {
    view_ = std::exchange(other.view_, {});
    owner_ = std::move(other.owner_);
    return *this;
  }

  ~stored_content() = default;

  [[nodiscard]] std::string_view view() const noexcept { return view_; }

 private:
  // The bytes are held apart, so that a response is cheap to move.
  struct owner : lowlevel::pooled {
    owner(buffer&& given_bytes, std::string&& given_text) noexcept
        : bytes(std::move(given_bytes)), text(std::move(given_text)) {}

    buffer bytes;
    std::string text;
  };

  std::string_view view_;
  std::unique_ptr<owner> owner_;
};

}  // namespace internal

}  // namespace rondo::http
