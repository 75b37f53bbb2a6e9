#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <rondo/core.hpp>

namespace test {

/// Keeps the thread for `length`, as a task's computation would.
inline void spin(rondo::duration length) {
  const rondo::time_point end = rondo::clock::now() + length;
  while (rondo::clock::now() < end) continue;
}

/// `clock` is `CLOCK_THREAD_CPUTIME_ID` or `CLOCK_PROCESS_CPUTIME_ID`. Load elsewhere adds nothing
/// to it.
inline rondo::duration cpu_time(clockid_t clock = CLOCK_THREAD_CPUTIME_ID) {
  timespec used{};
  ::clock_gettime(clock, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

/// Counts the loop's iterations until it is destroyed, and the most that `steps` grew in one of
/// them.
class turn_counter {
 public:
  turn_counter() : job_(rondo::spawn(count, this)) {}
  turn_counter(turn_counter&&) = delete;
  ~turn_counter() { job_.cancel(); }

  [[nodiscard]] long most_steps_in_a_turn() const noexcept {
    return std::max(most_, steps - seen_);
  }

  long turns = 0;
  long steps = 0;

 private:
  static rondo::task<> count(turn_counter* self) {
    for (;; ++self->turns) {
      const long before = self->steps;
      self->most_ = self->most_steps_in_a_turn();
      self->seen_ = before;
      co_await rondo::prepare().unref();
    }
  }

  long most_ = 0;
  long seen_ = 0;
  rondo::job<> job_;
};

}  // namespace test
