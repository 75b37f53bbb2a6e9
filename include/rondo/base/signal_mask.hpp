#pragma once

#include <pthread.h>

#include <cerrno>
#include <concepts>
#include <csignal>
#include <ctime>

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

/// Makes a write that has no `MSG_NOSIGNAL`, and swallows the signal `number` that it may raise.
/// The signal's disposition, and one that was already pending, are left alone. Gives a count or a
/// negated `errno`.
inline int without_signal(int number, std::invocable auto write) noexcept {
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, number);
  const blocked_signals blocked(only);
  sigset_t pending;
  const bool was_pending = blocked.was_blocked(number) && ::sigpending(&pending) == 0 &&
                           ::sigismember(&pending, number) == 1;
  const auto count = write();
  const int result = count < 0 ? -errno : static_cast<int>(count);
  // A write that got part-way raises it too, yet succeeds.
  const timespec no_wait{};
  if (!was_pending && result != -EAGAIN) ::sigtimedwait(&only, nullptr, &no_wait);
  return result;
}

}  // namespace rondo::detail
