#pragma once

#include <sys/eventfd.h>

#include <cerrno>
#include <concepts>
#include <csignal>
#include <cstddef>
#include <initializer_list>
#include <rondo/io/io_handle.hpp>
#include <rondo/os/exit_status.hpp>
#include <rondo/os/signal_registry.hpp>
#include <string>

namespace rondo {
namespace detail {

inline bool can_be_watched(int number) noexcept {
  // After a fault, returning from the handler would only repeat it.
  for (const int refused : {SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL})
    if (number == refused) return false;
  return (number >= 1 && number <= SIGSYS) || (number >= SIGRTMIN && number <= SIGRTMAX);
}

class signal_state final : public io_state {
 public:
  explicit signal_state(std::initializer_list<int> numbers)
      : io_state(own_new_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "watch signals"),
                 descriptor_kind::nonblocking) {
    for (const int number : numbers) {
      if (!can_be_watched(number)) throw_errno(EINVAL, "watch " + signal_name(number));
      entry_.wanted.set(static_cast<std::size_t>(number));
      name_ += (name_.empty() ? "" : " or ") + signal_name(number);
    }
    entry_.wakeup_fd = fd.get();
    if (is_real_) signal_registry::instance().add(entry_);
  }

  [[nodiscard]] std::string name() const override { return name_; }

  void close() noexcept {
    if (is_real_) signal_registry::instance().remove(entry_);
    io_state::close();
  }

  /// A signal that has arrived, or `-EAGAIN`. They take turns, so a flood of one hides no other.
  int take() noexcept {
    eventfd_t ignored = 0;
    ::eventfd_read(entry_.wakeup_fd, &ignored);
    for (std::size_t step = 0; step < signal_count; ++step) {
      latest_ = (latest_ + 1) % signal_count;
      if (entry_.arrived[latest_] == 0) continue;
      --entry_.arrived[latest_];
      return static_cast<int>(latest_);
    }
    return -EAGAIN;
  }

 private:
  signal_subscription entry_;
  /// No signal reaches a simulated host.
  bool is_real_ = thread_simulator == nullptr;
  std::size_t latest_ = 0;
  std::string name_;
};

class [[nodiscard]] signal_wait final : public io_operation {
 public:
  explicit signal_wait(signal_state& watched) noexcept
      : io_operation(watched, direction::in, opcode::attempt) {}

  [[nodiscard]] int value() const noexcept { return result; }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "wait for"; }
  int attempt() noexcept override { return static_cast<signal_state&>(handle()).take(); }
};

}  // namespace detail

/// Catches signals from when it is made until it is closed, and keeps them between awaits. Every
/// watcher of a signal gets it, on any loop. When the last is closed, the signal gets back the
/// disposition that it had before the first.
class signal_watcher : public detail::io_handle<signal_watcher, detail::signal_state> {
 public:
  signal_watcher() noexcept = default;

  template <std::same_as<int>... More>
  explicit signal_watcher(int signal, More... more)
      : io_handle(
            detail::make_ref<detail::signal_state>(std::initializer_list<int>{signal, more...})) {}

  /// Gives the number of the next signal. Cancelling loses none. Awaiting the watcher is the same.
  detail::signal_wait next() const { return detail::signal_wait(state()); }

  /// The handler needs the descriptor.
  unique_fd release() = delete;

 private:
  friend detail::signal_wait operation_for(const signal_watcher& self) { return self.next(); }
};

}  // namespace rondo
