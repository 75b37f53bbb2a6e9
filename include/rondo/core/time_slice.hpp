#pragma once

#include <cstdint>
#include <ctime>

namespace rondo::detail {

/// How long tasks may go on without suspending, and wake others, after the loop has resumed one:
/// 256 steps or about 10 ms, whichever ends first.
class time_slice {
 public:
  void renew() noexcept {
    steps_ = steps_per_check;
    checks_ = max_steps / steps_per_check - 1;
    ends_at_ = 0;
  }

  /// On virtual time only steps count, so that every run is the same.
  void ignore_clock() noexcept { timed_ = false; }

  [[nodiscard, gnu::always_inline]] bool has_step() noexcept { return steps_ > 0 || refill(); }

  [[nodiscard, gnu::always_inline]] bool take_step() noexcept {
    if (!has_step()) return false;
    --steps_;
    return true;
  }

  /// The time counts from the first call, so that short slices never read the clock.
  [[nodiscard, gnu::noinline]] bool out_of_time() noexcept {
    if (!timed_) return false;
    timespec coarse{};
    ::clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
    const std::int64_t now_ns = coarse.tv_sec * std::int64_t{1'000'000'000} + coarse.tv_nsec;
    if (ends_at_ == 0) ends_at_ = now_ns + length_ns;
    if (now_ns <= ends_at_) return false;
    steps_ = checks_ = 0;
    return true;
  }

 private:
  static constexpr int max_steps = 256;
  static constexpr int steps_per_check = 16;
  static constexpr std::int64_t length_ns = 10'000'000;

  [[gnu::noinline]] bool refill() noexcept {
    if (checks_ == 0 || out_of_time()) return false;
    --checks_;
    steps_ = steps_per_check;
    return true;
  }

  int steps_ = steps_per_check;
  int checks_ = max_steps / steps_per_check - 1;
  std::int64_t ends_at_ = 0;
  bool timed_ = true;
};

}  // namespace rondo::detail
