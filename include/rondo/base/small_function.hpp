#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

namespace rondo {

/// Holds a function, or a lambda with up to four trivial captures such as references. Unlike
/// `std::function` it is trivially copyable, so it is safe in options that are built inside a
/// `co_await` expression.
template <class... Args>
class small_function {
  static constexpr std::size_t capacity = 4 * sizeof(void*);

 public:
  small_function() noexcept = default;

  template <class F>
    requires(!std::same_as<F, small_function> && std::invocable<const F&, Args...> &&
             std::is_void_v<std::invoke_result_t<const F&, Args...>> &&
             std::is_trivially_copy_constructible_v<F> && std::is_trivially_destructible_v<F> &&
             sizeof(F) <= capacity && alignof(F) <= alignof(void*))
  small_function(F function) noexcept
      : call_([](const void* stored, Args... args) {
          (*static_cast<const F*>(stored))(std::forward<Args>(args)...);
        }) {
    ::new (storage_.data()) F(function);
  }

  explicit operator bool() const noexcept { return call_ != nullptr; }
  void operator()(Args... args) const { call_(storage_.data(), std::forward<Args>(args)...); }

 private:
  void (*call_)(const void*, Args...) = nullptr;
  alignas(void*) std::array<std::byte, capacity> storage_{};
};

}  // namespace rondo
