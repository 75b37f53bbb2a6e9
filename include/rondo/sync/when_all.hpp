#pragma once

#include <rondo/core/awaitable.hpp>
#include <rondo/sync/combinator.hpp>
#include <utility>

namespace rondo {
namespace detail {

struct take_all {
  static constexpr combinator::goal wanted = combinator::goal::all;

  template <operation_type Child>
  static non_void<value_of<Child>> take(Child& finished) {
    return take_value(finished);
  }
};

}  // namespace detail

/// Runs them all at once and gives a tuple of their values, `std::monostate` for `void`. The
/// first failure cancels the rest and is rethrown once they have ended.
template <awaitable... T>
detail::tuple_combinator<detail::take_all, detail::operation_of<T>...> when_all(T&&... awaited) {
  return detail::tuple_combinator<detail::take_all, detail::operation_of<T>...>(
      detail::to_operation(std::forward<T>(awaited))...);
}

/// The same over a range, giving a vector.
template <awaitable_range Range>
detail::range_combinator_for<detail::take_all, Range> when_all(Range&& awaited) {
  return {std::in_place, awaited};
}

}  // namespace rondo
