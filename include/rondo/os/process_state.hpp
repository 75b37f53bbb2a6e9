#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <rondo/base/unique_fd.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/job.hpp>
#include <rondo/core/owned_state.hpp>
#include <rondo/io/io_state.hpp>
#include <rondo/os/exit_status.hpp>
#include <rondo/os/fallback_reaper.hpp>
#include <rondo/os/pidfd.hpp>
#include <rondo/sync/shield.hpp>
#include <string>
#include <utility>

namespace rondo::detail {

/// A child, known by its pidfd, so that neither a signal nor a wait can reach a stranger that was
/// given its number.
class process_state final : public io_state {
 public:
  process_state(unique_fd pidfd, pid_t id, std::string program, bool leads) noexcept
      : io_state(std::move(pidfd), descriptor_kind::nonblocking),
        pid(id),
        leads_group(leads),
        program_(std::move(program)) {}

  [[nodiscard]] std::string name() const override {
    return program_ + " (process " + std::to_string(pid) + ')';
  }

  /// Sets `status`. Gives 0, or a negated `errno`: `-EAGAIN` if the child is running.
  int reap() noexcept {
    if (status) return 0;
    siginfo_t info{};
    if (const int failure = wait_for_pidfd(fd.get(), info, WNOHANG)) return failure;
    if (info.si_pid == 0) return -EAGAIN;
    status.emplace();
    (info.si_code == CLD_EXITED ? status->code : status->signal) = info.si_status;
    return 0;
  }

  /// These give 0, or a negated `errno`.
  [[nodiscard]] int send(int number, unsigned flags = 0) const noexcept {
    return signal_pidfd(fd.get(), number, flags);
  }
  [[nodiscard]] int send_to_group(int number) const noexcept {
    constexpr unsigned whole_group = 4;  // PIDFD_SIGNAL_PROCESS_GROUP, since Linux 6.9.
    const int result = send(number, whole_group);
    if (result != -EINVAL) return result;
    // The group's number is safe to use only until its leader has been reaped.
    return send(0) == -ESRCH ? -ESRCH : result_of(::kill(-pid, number));
  }

  /// Kills the child, and the group that it leads. False if there is nothing to wait for.
  bool kill_unless_reaped() const noexcept {
    if (status) return false;
    if (leads_group) static_cast<void>(send_to_group(SIGKILL));
    return send(SIGKILL) == 0;
  }

  /// Kills a child that has not been waited for, unless it is `detached`, and has it reaped.
  void close() noexcept;

  pid_t pid;
  bool leads_group;
  bool detached = false;
  std::optional<exit_status> status;

 private:
  void reap_later(bool killed) noexcept;

  std::string program_;
  pid_t parent_ = ::getpid();
};

class [[nodiscard]] process_wait final : public io_operation {
 public:
  explicit process_wait(process_state& child) noexcept
      : io_operation(child, direction::in, opcode::attempt) {}

  [[nodiscard]] exit_status value() const noexcept { return *child().status; }

 private:
  [[nodiscard]] process_state& child() const noexcept {
    return static_cast<process_state&>(handle());
  }
  [[nodiscard]] const char* verb() const noexcept override { return "wait for"; }
  int attempt() noexcept override { return child().reap(); }
};

inline task<> kill_and_reap(process_state& child) {
  if (child.kill_unless_reaped()) static_cast<void>(co_await as_result(process_wait(child)));
}

// The loop stays for a child that was killed, which takes no time, but not for one that runs on.
inline task<> reap_orphan(owned_state<io_state> orphan, bool killed, fallback_reaper reaper) {
  auto& child = static_cast<process_state&>(*orphan);
  child.set_ref(killed);
  auto wait = as_result(process_wait(child));
  if (killed)
    static_cast<void>(co_await shield(std::move(wait)));
  else
    static_cast<void>(co_await wait);
  if (child.reap() != -EAGAIN) reaper.dismiss();
}

inline void process_state::close() noexcept {
  if (!is_open() || status || parent_ != ::getpid()) return io_state::close();
  const bool killed = !detached && kill_unless_reaped();
  if (thread_scheduler != nullptr && !thread_scheduler->shields_broken()) return reap_later(killed);
  if (reap() == -EAGAIN) static_cast<void>(fallback_reaper(pid, killed));
  io_state::close();
}

inline void process_state::reap_later(bool killed) noexcept {
  unique_fd pidfd = release();
  if (status) return;
  fallback_reaper reaper(pid, killed);
  try {
    const auto orphan = make_ref<process_state>(std::move(pidfd), pid, program_, false);
    spawn_background(reap_orphan, owned_state<io_state>(orphan), killed, std::move(reaper));
  } catch (...) {
    return;  // Wherever `reaper` had got to, it does the work.
  }
}

}  // namespace rondo::detail
