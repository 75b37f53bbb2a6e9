#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <rondo/base/clock.hpp>
#include <rondo/sim/event_log.hpp>
#include <rondo/sim/options.hpp>
#include <rondo/sim/random.hpp>
#include <string_view>
#include <utility>

namespace rondo::detail {

/// What all parts of a world share: its clock, what is yet to happen, its luck and its log.
class timeline {
 public:
  /// Not 0, which timers take for long past.
  static constexpr time_point start{std::chrono::hours(1)};

  explicit timeline(const sim::options& given) noexcept : luck(given.seed), log(given) {}

  [[nodiscard]] time_point now() const noexcept { return now_; }
  [[nodiscard]] duration elapsed() const noexcept { return now_ - start; }
  /// Since 1970.
  [[nodiscard]] duration wall_time() const noexcept {
    constexpr std::chrono::seconds start_of_2030{1'893'456'000};
    return start_of_2030 + elapsed();
  }

  /// Things that are due together happen in the order that they were added.
  void at(time_point due, std::function<void()> action) { agenda_.emplace(due, std::move(action)); }

  [[nodiscard]] time_point next_due() const noexcept {
    return agenda_.empty() ? time_point::max() : agenda_.begin()->first;
  }

  void advance_to(time_point moment) {
    now_ = std::max(now_, moment);
    while (next_due() <= now_) agenda_.extract(agenda_.begin()).mapped()();
  }

  /// When something ends that takes `latency`, and up to `jitter` more.
  [[nodiscard]] time_point after(duration latency, duration jitter) {
    return saturating_add(saturating_add(now_, latency), luck.between({}, jitter));
  }

  void note(std::string_view host, const auto&... parts) { log.add(elapsed(), host, parts...); }

  sim::random_source luck;
  event_log log;

 private:
  time_point now_ = start;
  std::multimap<time_point, std::function<void()>> agenda_;
};

}  // namespace rondo::detail
