#pragma once

#include <pthread.h>

#include <csignal>

namespace rondo::detail {

/// Blocks signals on this thread for as long as it lives.
class blocked_signals {
 public:
  /// Blocks them all. Threads started meanwhile inherit that, so they never take the program's.
  blocked_signals() noexcept {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  explicit blocked_signals(const sigset_t& signals) noexcept {
    ::pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  blocked_signals(blocked_signals&&) = delete;
  ~blocked_signals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  [[nodiscard]] bool was_blocked(int number) const noexcept {
    return ::sigismember(&before_, number) == 1;
  }

 private:
  sigset_t before_{};
};

}  // namespace rondo::detail
