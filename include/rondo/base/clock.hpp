#pragma once

#include <algorithm>
#include <chrono>

namespace rondo {

using clock = std::chrono::steady_clock;
using duration = clock::duration;
using time_point = clock::time_point;

namespace detail {

/// Rounds up, so that no wait is early, and saturates. Not-a-number counts as the least.
template <class Rep, class Period>
constexpr duration saturate(std::chrono::duration<Rep, Period> length) noexcept {
  using ticks = std::chrono::duration<double, duration::period>;
  // A little under 2^63, which leaves room for the rounding of a double.
  constexpr double limit = 9.2e18;
  const double estimate = ticks(length).count();
  if (estimate >= limit) return duration::max();
  if (!(estimate > -limit)) return duration::min();
  if constexpr (std::ratio_divide<Period, duration::period>::den == 1)
    return std::chrono::ceil<duration>(length);
  else
    return std::chrono::ceil<duration>(ticks(length));
}

/// `length` must not be negative.
constexpr time_point saturating_add(time_point start, duration length) noexcept {
  return start > time_point::max() - length ? time_point::max() : start + length;
}

}  // namespace detail

/// How long to wait, made from any `std::chrono::duration`. Under 1 ms is 1 ms, as in Node, and
/// huge values saturate.
class delay {
 public:
  template <class Rep, class Period>
  constexpr delay(std::chrono::duration<Rep, Period> length) noexcept
      : length_(std::max<duration>(detail::saturate(length), std::chrono::milliseconds(1))) {}

  [[nodiscard]] constexpr duration length() const noexcept { return length_; }
  [[nodiscard]] constexpr time_point after(time_point start) const noexcept {
    return detail::saturating_add(start, length_);
  }

  constexpr bool operator==(const delay&) const = default;

 private:
  duration length_;
};

/// A delay that never ends.
inline constexpr delay forever = duration::max();

/// An exact moment, made from any time point of `steady_clock`. Huge values saturate.
class deadline {
 public:
  template <class Duration>
  constexpr deadline(std::chrono::time_point<clock, Duration> moment) noexcept
      : moment_(detail::saturate(moment.time_since_epoch())) {}

  [[nodiscard]] constexpr time_point moment() const noexcept { return moment_; }

 private:
  time_point moment_;
};

}  // namespace rondo
