#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <string_view>
#include <type_traits>

namespace rondo {
namespace detail {

template <class Range>
using element_of = std::remove_pointer_t<decltype(std::data(std::declval<Range&>()))>;

template <class T>
concept byte_like =
    std::same_as<T, char> || std::same_as<T, unsigned char> || std::same_as<T, std::byte>;

template <class Range>
concept byte_range = requires(Range& range) {
  std::size(range);
  requires byte_like<std::remove_const_t<element_of<Range>>>;
};

template <class T>
concept const_char_array =
    std::is_array_v<std::remove_reference_t<T>> &&
    std::same_as<std::remove_extent_t<std::remove_reference_t<T>>, const char>;

/// Never defined. Calling it stops the compiler, which then shows its name.
void write_std_span_of_this_array_for_all_its_bytes_or_std_string_view_for_its_text();

}  // namespace detail

/// A view of bytes to send: any contiguous range of `char`, `unsigned char` or `std::byte`, or a
/// C string. A literal's final NUL is not part of it.
class const_bytes {
 public:
  const_bytes() noexcept = default;
  const_bytes(const void* data, std::size_t size) noexcept
      : view_(static_cast<const char*>(data), size) {}

  template <detail::byte_range Range>
    requires(!detail::const_char_array<Range>)
  const_bytes(Range&& range) noexcept : const_bytes(std::data(range), std::size(range)) {}

  /// Any other array of `const char` has the same type as a literal, but its last byte may be data.
  /// Only at compile time can the two be told apart.
  template <std::size_t Size>
  consteval const_bytes(const char (&literal)[Size]) noexcept : view_(literal, Size) {
    const char* const start = literal;
    if (__builtin_constant_p(start))
      view_.remove_suffix(1);
    else if (view_.back() == '\0')
      detail::write_std_span_of_this_array_for_all_its_bytes_or_std_string_view_for_its_text();
  }

  template <std::convertible_to<const char*> Text>
    requires std::is_pointer_v<Text>
  const_bytes(const Text& text) noexcept : view_(text) {}

  [[nodiscard]] const char* data() const noexcept { return view_.data(); }
  [[nodiscard]] std::size_t size() const noexcept { return view_.size(); }
  [[nodiscard]] bool empty() const noexcept { return view_.empty(); }
  [[nodiscard]] std::string_view view() const noexcept { return view_; }
  void remove_prefix(std::size_t count) noexcept { view_.remove_prefix(count); }

 private:
  std::string_view view_;
};

/// A view of bytes to fill: any contiguous range of `char`, `unsigned char` or `std::byte`.
class mutable_bytes {
 public:
  mutable_bytes() noexcept = default;
  mutable_bytes(void* data, std::size_t size) noexcept
      : data_(static_cast<char*>(data)), size_(size) {}

  template <detail::byte_range Range>
    requires(!std::is_const_v<detail::element_of<Range>>)
  mutable_bytes(Range&& range) noexcept : mutable_bytes(std::data(range), std::size(range)) {}

  [[nodiscard]] char* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }

 private:
  char* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace rondo
