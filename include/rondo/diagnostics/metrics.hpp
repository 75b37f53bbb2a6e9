#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <rondo/base/clock.hpp>
#include <rondo/base/worker_pool.hpp>
#include <rondo/core/phase.hpp>
#include <rondo/core/timer_queue.hpp>
#include <rondo/diagnostics/histogram.hpp>
#include <rondo/diagnostics/loop_observer.hpp>
#include <rondo/diagnostics/task_tree.hpp>
#include <string>

namespace rondo {

struct pool_load {
  /// Jobs that wait for a thread, and jobs that have one.
  std::size_t queued = 0;
  std::size_t running = 0;
};

/// Totals since a `loop_monitor` was made, and the present state.
struct loop_metrics {
  static constexpr std::size_t phase_count = static_cast<std::size_t>(phase::timers) + 1;

  [[nodiscard]] duration time_in(phase which) const noexcept {
    return phase_time[static_cast<std::size_t>(which)];
  }

  std::uint64_t iterations = 0;
  /// Time at work in each phase, and time in the kernel's poll.
  std::array<duration, phase_count> phase_time{};
  duration waiting{};
  /// The share of time at work, from 0 to 1.
  double utilisation = 0;

  /// How late a timer runs. Percentiles are up to 7% too high.
  duration lag_p50{};
  duration lag_p90{};
  duration lag_p99{};
  duration lag_max{};
  duration lag_sum{};
  std::uint64_t lag_samples = 0;

  std::size_t tasks = 0;
  /// The single operations that tasks are waiting on.
  std::size_t operations_in_flight = 0;
  /// The whole process's, by name.
  std::map<std::string, pool_load> pools;
};

/// Measures this thread's loop for as long as it lives. That takes a clock reading per phase, and
/// an unref'd timer every `lag_period`.
class loop_monitor final : private detail::loop_observer, private detail::timer_entry {
 public:
  explicit loop_monitor(delay lag_period = std::chrono::milliseconds(10))
      : lag_period_(lag_period),
        since_(loop_time()),
        account_(&totals_.phase_time[index_of(observed()->current_phase())]) {
    arm();
  }

  /// Takes time in proportion to the number of tasks.
  [[nodiscard]] loop_metrics metrics() {
    detail::scheduler* const host = observed();
    settle_account();
    loop_metrics result = totals_;
    duration busy{};
    for (const duration each : result.phase_time) busy += each;
    if (busy > duration::zero())
      result.utilisation = std::chrono::duration<double>(busy) / (busy + result.waiting);
    add_lag(result);
    add_pools(result);
    if (host == nullptr) return result;
    detail::walk_tasks(*host, [&result](const detail::tree_node& node) {
      result.tasks += node.task != nullptr ? 1 : 0;
      result.operations_in_flight += node.label == nullptr ? 1 : 0;
    });
    return result;
  }

  /// Starts the lag figures afresh, so that they cover recent times only.
  void reset_lag() noexcept { lag_ = {}; }

 private:
  static std::size_t index_of(phase which) noexcept { return static_cast<std::size_t>(which); }

  void settle_account() noexcept {
    const time_point moment = loop_time();
    *account_ += moment - std::exchange(since_, moment);
  }

  void on_turn(phase which, bool waiting) noexcept override {
    settle_account();
    account_ = waiting ? &totals_.waiting : &totals_.phase_time[index_of(which)];
    if (which == phase::poll && waiting) ++totals_.iterations;
  }

  void arm() noexcept {
    detail::thread_scheduler->timers().arm(*this, lag_period_.after(loop_time()));
  }

  void on_due() noexcept override {
    lag_.add(loop_time() - due());
    arm();
  }

  void add_lag(loop_metrics& result) const noexcept {
    result.lag_p50 = lag_.percentile(0.5);
    result.lag_p90 = lag_.percentile(0.9);
    result.lag_p99 = lag_.percentile(0.99);
    result.lag_max = lag_.percentile(1);
    result.lag_sum = lag_.sum();
    result.lag_samples = lag_.count();
  }

  static void add_pools(loop_metrics& result) {
    const std::lock_guard guard(detail::all_pools().mutex);
    for (const detail::worker_pool& pool : detail::all_pools().members) {
      const auto [queued, running] = pool.load();
      pool_load& named = result.pools[pool.name()];
      named.queued += queued;
      named.running += running;
    }
  }

  delay lag_period_;
  loop_metrics totals_;
  time_point since_;
  /// Where the time from `since_` on belongs.
  duration* account_;
  detail::histogram lag_;
};

}  // namespace rondo
