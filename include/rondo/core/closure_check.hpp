#pragma once

// g++ 12 copies a lambda or an aggregate that is written inside a co_await expression bit by bit,
// and destroys both copies. No library can undo that, so on that compiler the calls that are made
// to be awaited refuse such a temporary unless destroying it does nothing.

#include <cstddef>
#include <string_view>
#include <type_traits>

namespace rondo::detail {

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ <= 12

/// The language has no trait for this, but GCC ends a closure type's name with `<lambda(...)>`.
template <class T>
consteval bool is_closure() {
  std::string_view name = __PRETTY_FUNCTION__;
  if (!name.ends_with(")>]")) return false;
  name.remove_suffix(std::string_view(">]").size());
  int depth = 0;
  do {
    depth += (name.back() == ')' ? 1 : 0) - (name.back() == '(' ? 1 : 0);
    name.remove_suffix(1);
  } while (depth > 0);
  return name.ends_with("<lambda");
}

/// `T` is as deduced for a forwarding reference.
template <class T>
concept doubly_destroyed_argument =
    std::is_class_v<T> && !std::is_trivially_destructible_v<T> && is_closure<T>();

template <class F>
concept doubly_destroyed_function =
    doubly_destroyed_argument<F> ||
    (std::is_aggregate_v<F> && !std::is_trivially_destructible_v<F>);

#else

template <class T>
concept doubly_destroyed_argument = false;

template <class F>
concept doubly_destroyed_function = false;

#endif

template <class F, class... Args>
inline constexpr bool has_temporary_closure =
    doubly_destroyed_function<F> || (doubly_destroyed_argument<Args> || ...);

/// `Culprits` make each mistake an error of its own.
template <bool Found, class... Culprits>
constexpr void refuse_temporary_closure_if() noexcept {
  static_assert(
      !Found,
      "Inside a co_await expression, g++ 12 destroys a lambda's captures twice. Name the "
      "lambda first, as in `auto f = [x] { ... };`, and pass f, or std::ref(f) if it cannot "
      "be copied. Or capture by reference, or pass x as an argument.");
}

/// What `spawn` gives for such a lambda is marked, since only awaiting it on the spot is unsafe.
template <class Awaited>
constexpr void refuse_temporary_job() noexcept {
  refuse_temporary_closure_if<requires { typename Awaited::made_from_temporary_closure; },
                              Awaited>();
}

}  // namespace rondo::detail

namespace rondo {

/// For a function that takes `F&& function, Args&&... args` and whose result is awaited. On g++ 12
/// it makes a compile error of a temporary lambda whose captures would be destroyed twice.
template <class F, class... Args>
constexpr void refuse_temporary_closure() noexcept {
  detail::refuse_temporary_closure_if<detail::has_temporary_closure<F, Args...>, F, Args...>();
}

}  // namespace rondo
