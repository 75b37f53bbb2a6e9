#pragma once

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <memory>
#include <mutex>
#include <rondo/base/access.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/base/signal_mask.hpp>
#include <rondo/core/activity.hpp>
#include <rondo/core/scheduler.hpp>
#include <string>
#include <thread>
#include <utility>

namespace rondo {
namespace detail {

/// Ends the process from a thread that is not the loop's. Destructors and `atexit` handlers do not
/// run, since they could hang or race with the loop.
[[noreturn, gnu::cold]] inline void exit_now(int code, const std::string& why,
                                             activity_window* loop) noexcept {
  try {
    // Output may block, on a full pipe or on a lock that the stuck thread holds.
    std::thread([code] {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      ::_exit(code);
    }).detach();
    log_line(log_level::error,
             {"exiting with code ", std::to_string(code), " ", why,
              loop != nullptr ? ": " + loop->look().describe() : ""},
             stderr_log::write_last);
    // A reader of stdout that has gone must not turn the exit code into SIGPIPE.
    const blocked_signals ignored;
    std::fflush(stdout);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the exit matters more than the message.
  }
  ::_exit(code);
}

}  // namespace detail

/// A pending `exit_after`. Copies are the same deadline, which any thread may disarm. Destroying
/// them does not.
class exit_deadline {
 public:
  exit_deadline() noexcept = default;

  void disarm() const noexcept {
    if (!state_) return;
    const std::lock_guard guard(state_->mutex);
    state_->disarmed = true;
    state_->changed.notify_one();
  }

 private:
  friend detail::access;

  /// `loop` may be null.
  exit_deadline(delay limit, int code, std::shared_ptr<detail::activity_window> loop)
      : state_(std::make_shared<state>()) {
    const detail::blocked_signals inherited;
    std::thread([shared = state_, end = limit.after(clock::now()), limit, code,
                 window = std::move(loop)] {
      std::unique_lock guard(shared->mutex);
      if (shared->changed.wait_until(guard, end, [&] { return shared->disarmed; })) return;
      const auto waited = limit.length() / std::chrono::milliseconds(1);
      detail::exit_now(code, "after " + std::to_string(waited) + " ms", window.get());
    }).detach();
  }

  struct state {
    std::mutex mutex;
    std::condition_variable changed;
    bool disarmed = false;
  };

  std::shared_ptr<state> state_;
};

/// Ends the process with `code` after `limit` of real time, and logs what this thread's
/// loop was doing. It has a thread of its own, so it fires even while the loop spins or blocks,
/// during the loop's final clean-up, and after it. It keeps nothing alive.
inline exit_deadline exit_after(delay limit, int code = 1) {
  detail::scheduler* const host = detail::thread_scheduler;
  return detail::access::make<exit_deadline>(limit, code,
                                             host != nullptr ? host->window() : nullptr);
}

}  // namespace rondo
