#pragma once

#include <sys/wait.h>

#include <cerrno>
#include <exception>
#include <rondo/base/log.hpp>
#include <rondo/base/signal_mask.hpp>
#include <thread>
#include <utility>

namespace rondo::detail {

/// Reaps a child that no task will, because the loop has ended or memory is short: in place if the
/// child was killed, which takes no time, and else on a thread that lasts as long as the child.
class fallback_reaper {
 public:
  fallback_reaper(pid_t child, bool killed) noexcept : child_(child), killed_(killed) {}
  fallback_reaper(fallback_reaper&& other) noexcept
      : child_(std::exchange(other.child_, 0)), killed_(other.killed_) {}
  ~fallback_reaper() {
    if (child_ == 0 || reap(child_, killed_ ? 0 : WNOHANG)) return;
    try {
      const blocked_signals inherited;
      std::thread(reap, child_, 0).detach();
    } catch (...) {
      log_failure("a child could not be reaped", std::current_exception());
    }
  }

  void dismiss() noexcept { child_ = 0; }

 private:
  /// False if it is still running.
  static bool reap(pid_t child, int flags) noexcept {
    while (true) {
      const pid_t ended = ::waitpid(child, nullptr, flags);
      if (ended >= 0 || errno != EINTR) return ended != 0;
    }
  }

  pid_t child_;
  bool killed_;
};

}  // namespace rondo::detail
