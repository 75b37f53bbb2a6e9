#pragma once

#include <optional>
#include <rondo/core/awaitable.hpp>
#include <rondo/sync/combinator.hpp>
#include <utility>

namespace rondo {
namespace detail {

struct take_any {
  static constexpr combinator::goal wanted = combinator::goal::any;

  template <operation_type Child>
  static std::optional<non_void<value_of<Child>>> take(Child& finished) {
    std::optional<non_void<value_of<Child>>> produced;
    if (finished.succeeded()) produced.emplace(take_value(finished));
    return produced;
  }
};

}  // namespace detail

/// Runs them all at once until one ends, then cancels and awaits the rest. Gives a tuple of
/// `std::optional`s with every value that was produced, which may be more than one. If the first
/// to end failed, that is rethrown, unless another gave a value all the same.
template <awaitable... T>
  requires(sizeof...(T) > 0)
detail::tuple_combinator<detail::take_any, detail::operation_of<T>...> when_any(T&&... awaited) {
  return detail::tuple_combinator<detail::take_any, detail::operation_of<T>...>(
      detail::to_operation(std::forward<T>(awaited))...);
}

/// The same over a range that is not empty, giving a vector.
template <awaitable_range Range>
detail::range_combinator_for<detail::take_any, Range> when_any(Range&& awaited) {
  return {std::in_place, awaited};
}

}  // namespace rondo
