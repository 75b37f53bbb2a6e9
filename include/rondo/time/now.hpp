#pragma once

#include <algorithm>
#include <chrono>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/scheduler.hpp>
#include <thread>
#include <utility>

namespace rondo {

/// A fresh reading of the loop's clock, which is `steady_clock` unless time is virtual.
[[nodiscard]] inline time_point now() noexcept {
  return detail::thread_scheduler != nullptr ? detail::thread_scheduler->now() : clock::now();
}

namespace detail {

// A job takes no virtual time, so it should be over before any has passed. But it may be waiting
// for this very thread, so each gets one second of real time at most.
inline void let_pool_jobs_finish(scheduler& owner) {
  const mailbox& mail = *owner.mail();
  if (!owner.take_new_jobs()) return;
  const time_point give_up = clock::now() + std::chrono::seconds(1);
  while (mail.jobs_back != mail.jobs_sent && clock::now() < give_up)
    std::this_thread::sleep_for(std::chrono::microseconds(50));
}

}  // namespace detail

/// Moves virtual time on, as a blocking call would move real time. It runs no task, but lets the
/// pool jobs that are in flight finish first.
template <class Rep, class Period>
void advance_clock(std::chrono::duration<Rep, Period> length) {
  detail::scheduler& owner = detail::scheduler::current();
  if (!owner.has_virtual_time()) throw usage_error("rondo: advance_clock needs virtual time");
  const duration step = detail::saturate(length);
  if (step < duration::zero()) throw usage_error("rondo: advance_clock cannot go back");
  detail::let_pool_jobs_finish(owner);
  // The very last moment stands for never.
  owner.set_virtual_now(
      std::min(detail::saturating_add(owner.now(), step), time_point::max() - duration(1)));
}

namespace detail {

/// When a wait ends: some time after it begins, or at a fixed moment.
class expiry {
 public:
  expiry(delay length) noexcept : value_(length.length()), relative_(true) {}
  expiry(deadline end) noexcept : value_(end.moment().time_since_epoch()), relative_(false) {}

  [[nodiscard]] time_point resolve(const scheduler& owner) const noexcept {
    return relative_ ? saturating_add(owner.now(), value_) : time_point(value_);
  }

 private:
  duration value_;
  bool relative_;
};

}  // namespace detail
}  // namespace rondo
