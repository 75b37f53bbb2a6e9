#pragma once

#include <pthread.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <bitset>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <thread>

// A handler catches a signal on whichever thread it lands, while a signalfd would need it blocked
// in every thread, even those that were started earlier, and in no child.

namespace rondo::detail {

inline constexpr std::size_t signal_count = NSIG;

/// One watcher's entry. The handler adds to `arrived`, then writes to `wakeup_fd`, an eventfd.
struct signal_subscription {
  std::bitset<signal_count> wanted;
  std::array<std::atomic<std::uint64_t>, signal_count> arrived{};
  int wakeup_fd = -1;
  std::atomic<signal_subscription*> next = nullptr;
};

/// The process's subscriptions. Changes take the lock; the handler only walks the list.
class signal_registry {
 public:
  [[gnu::visibility("default")]] static signal_registry& instance() noexcept {
    static constinit signal_registry only;
    return only;
  }

  void add(signal_subscription& entry) noexcept {
    std::call_once(fork_watched_, &watch_for_forks);
    const std::lock_guard guard(mutex_);
    entry.next = first_.load();
    first_ = &entry;
    struct sigaction ours{};
    ours.sa_handler = &on_signal;
    ours.sa_flags = SA_RESTART | SA_ONSTACK;
    ::sigfillset(&ours.sa_mask);
    for (std::size_t number = 1; number < signal_count; ++number)
      if (entry.wanted[number] && watchers_[number]++ == 0)
        ::sigaction(static_cast<int>(number), &ours, &earlier_[number]);
  }

  /// Afterwards no handler refers to `entry`. One that was not added is ignored.
  void remove(signal_subscription& entry) noexcept {
    const std::lock_guard guard(mutex_);
    unlink(entry);
    while (handlers_running_ > 0) std::this_thread::yield();
  }

 private:
  void unlink(signal_subscription& entry) noexcept {
    std::atomic<signal_subscription*>* link = &first_;
    while (*link != nullptr && *link != &entry) link = &link->load()->next;
    if (*link == nullptr) return;
    for (std::size_t number = 1; number < signal_count; ++number)
      if (entry.wanted[number] && --watchers_[number] == 0)
        ::sigaction(static_cast<int>(number), &earlier_[number], nullptr);
    *link = entry.next.load();
  }

  static void on_signal(int signal) noexcept {
    const int interrupted_errno = errno;
    const auto number = static_cast<std::size_t>(signal);
    signal_registry& self = instance();
    ++self.handlers_running_;
    for (signal_subscription* entry = self.first_; entry != nullptr; entry = entry->next) {
      if (!entry->wanted[number]) continue;
      ++entry->arrived[number];
      ::eventfd_write(entry->wakeup_fd, 1);
    }
    --self.handlers_running_;
    errno = interrupted_errno;
  }

  // A forked child cannot use its parent's watchers, so they must not swallow its signals.
  static void watch_for_forks() noexcept {
    ::pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                     [] {
                       signal_registry& self = instance();
                       while (signal_subscription* const entry = self.first_) self.unlink(*entry);
                       self.handlers_running_ = 0;
                       self.mutex_.unlock();
                     });
  }

  std::once_flag fork_watched_;
  std::mutex mutex_;
  std::atomic<signal_subscription*> first_ = nullptr;
  std::atomic<int> handlers_running_ = 0;
  std::array<std::size_t, signal_count> watchers_{};
  std::array<struct sigaction, signal_count> earlier_{};
};

}  // namespace rondo::detail
