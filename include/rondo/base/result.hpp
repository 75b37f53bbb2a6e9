#pragma once

#include <concepts>
#include <optional>
#include <rondo/base/error.hpp>
#include <system_error>
#include <type_traits>
#include <utility>
#include <variant>

namespace rondo {

/// What a task or an operation can give: an object that moves, or nothing.
template <class T>
concept result_value = std::is_void_v<T> || (std::is_object_v<T> && std::move_constructible<T>);

/// `T`, with `std::monostate` standing for `void`.
template <result_value T>
using non_void = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/// A value or an error code, shaped like `std::expected<T, std::error_code>`.
template <result_value T = void>
class [[nodiscard]] result {
  using stored = non_void<T>;

 public:
  using value_type = T;
  using error_type = std::error_code;

  result()
    requires std::is_void_v<T>
      : value_(std::in_place) {}
  result(stored value) : value_(std::move(value)) {}

  [[nodiscard]] static result failure(std::error_code code) noexcept {
    return result(std::nullopt, code);
  }

  [[nodiscard]] bool has_value() const noexcept { return value_.has_value(); }
  explicit operator bool() const noexcept { return has_value(); }
  /// Empty if there is a value.
  [[nodiscard]] std::error_code error() const noexcept { return code_; }

  /// These throw `rondo::error` if there is no value.
  stored& value() & { return checked(*this); }
  const stored& value() const& { return checked(*this); }
  stored&& value() && { return std::move(checked(*this)); }
  stored& operator*() & { return value(); }
  const stored& operator*() const& { return value(); }
  stored&& operator*() && { return std::move(value()); }
  stored* operator->() { return &value(); }
  const stored* operator->() const { return &value(); }

  bool operator==(const stored& other) const
    requires std::equality_comparable<stored>
  {
    return value_ == other;
  }

  [[nodiscard]] stored value_or(stored other) const& { return value_.value_or(std::move(other)); }
  [[nodiscard]] stored value_or(stored other) && {
    return std::move(value_).value_or(std::move(other));
  }

 private:
  result(std::nullopt_t none, std::error_code code) noexcept : value_(none), code_(code) {}

  static auto& checked(auto& self) {
    if (!self.value_) throw rondo::error(self.code_, "result::value");
    return *self.value_;
  }

  std::optional<stored> value_;
  std::error_code code_;
};

}  // namespace rondo
