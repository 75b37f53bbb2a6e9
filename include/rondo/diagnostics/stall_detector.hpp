#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <rondo/base/clock.hpp>
#include <rondo/base/log.hpp>
#include <rondo/base/signal_mask.hpp>
#include <rondo/core/activity.hpp>
#include <rondo/core/scheduler.hpp>
#include <source_location>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

namespace rondo {

struct stall {
  /// At least this long, so far.
  duration length;
  rondo::phase phase;
  /// The outermost and the innermost coroutine of the task that is running; empty if none is.
  std::source_location task;
  std::source_location function;
  /// All of that as a sentence.
  std::string text;
};

/// Watches this thread's loop from a thread of its own, for as long as it lives. When the loop has
/// gone `threshold` without polling, it reports that once, while the loop is still blocked.
class stall_detector {
 public:
  /// `on_stall` runs on the detector's thread. By default the text is logged.
  explicit stall_detector(delay threshold, std::function<void(const stall&)> on_stall = print)
      : threshold_(threshold.length()),
        on_stall_(std::move(on_stall)),
        window_(detail::scheduler::current().window()) {
    const detail::blocked_signals inherited;
    thread_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

 private:
  static void print(const stall& found) { write_log(log_level::warning, found.text); }

  void watch(const std::stop_token& stop) {
    const duration period = std::min<duration>(threshold_ / 4, std::chrono::seconds(1));
    std::mutex mutex;
    std::condition_variable_any never_notified;
    std::unique_lock guard(mutex);
    std::uint64_t poll_edges = 1;
    time_point since;
    bool reported = false;
    while (!stop.stop_requested()) {
      const detail::activity_snapshot seen = window_->look();
      if (seen.waiting() || std::exchange(poll_edges, seen.poll_edges) != seen.poll_edges) {
        since = clock::now();
        reported = false;
      } else if (!reported && clock::now() - since >= threshold_) {
        reported = true;
        report(seen, clock::now() - since);
      }
      never_notified.wait_for(guard, stop, period, [] { return false; });
    }
  }

  void report(const detail::activity_snapshot& seen, duration length) const noexcept {
    try {
      const std::string milliseconds = std::to_string(length / std::chrono::milliseconds(1));
      on_stall_({length, seen.current_phase, seen.task, seen.function,
                 "the loop has been blocked for " + milliseconds + " ms " + seen.describe()});
    } catch (...) {
      detail::log_failure("reporting a stall", std::current_exception());
    }
  }

  duration threshold_;
  std::function<void(const stall&)> on_stall_;
  std::shared_ptr<detail::activity_window> window_;
  std::jthread thread_;
};

}  // namespace rondo
