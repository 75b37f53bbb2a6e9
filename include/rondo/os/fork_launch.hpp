#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <map>
#include <optional>
#include <rondo/base/unique_fd.hpp>

// Starting a program as another user. `posix_spawn` cannot, and a child that shares this process's
// memory must not change its user, since that user could then reach the memory. So this forks.
namespace rondo::detail {

struct child_identity {
  [[nodiscard]] bool is_set() const noexcept { return user || group; }

  std::optional<uid_t> user;
  std::optional<gid_t> group;
};

struct fork_plan {
  const char* program;
  char* const* arguments;
  char* const* environment;
  /// Each source lies at or above `first_free`.
  const std::map<int, unique_fd>& descriptors;
  int first_free;
  /// -1 to stay.
  int directory;
  short grouping;
  child_identity identity;
};

/// In the child, where only async-signal-safe calls are allowed. Returns only on failure. `report`
/// is at `first_free`, and is closed by the exec.
inline void exec_plan(const fork_plan& plan, int& report) noexcept {
  if (plan.grouping == POSIX_SPAWN_SETSID && ::setsid() < 0) return;
  if (plan.grouping == POSIX_SPAWN_SETPGROUP && ::setpgid(0, 0) < 0) return;
  if (plan.directory >= 0 && ::fchdir(plan.directory) < 0) return;
  for (const auto& [number, source] : plan.descriptors)
    if (::dup2(source.get(), number) < 0) return;
  for (int number = first_own_descriptor; number < plan.first_free; ++number)
    if (!plan.descriptors.contains(number)) ::close(number);
  if (report != plan.first_free && ::dup3(report, plan.first_free, O_CLOEXEC) < 0) return;
  report = plan.first_free;
  ::closefrom(plan.first_free + 1);

  // glibc's wrappers would try to reach the parent's other threads. Only root can drop its groups.
  if (::syscall(SYS_setgroups, 0, nullptr) < 0 && ::geteuid() == 0) return;
  if (const auto id = plan.identity.group; id && ::syscall(SYS_setresgid, *id, *id, *id) < 0)
    return;
  if (const auto id = plan.identity.user; id && ::syscall(SYS_setresuid, *id, *id, *id) < 0) return;

  for (int number = 1; number < NSIG; ++number) ::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::execve(plan.program, plan.arguments, plan.environment);
}

/// Blocks until the exec, on a thread that has all signals blocked. Gives 0 or an `errno`, as
/// `posix_spawn` does.
inline int fork_and_exec(pid_t& pid, const fork_plan& plan) noexcept {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) < 0) return errno;
  const unique_fd from_child = own_new_fd(ends[0]);
  unique_fd to_parent(::fcntl(ends[1], F_DUPFD_CLOEXEC, plan.first_free));
  ::close(ends[1]);
  if (!from_child || !to_parent) return EMFILE;

  pid = ::_Fork();
  if (pid < 0) return errno;
  if (pid == 0) {
    int report = to_parent.get();
    exec_plan(plan, report);
    const int number = errno;
    [[maybe_unused]] const ssize_t written = ::write(report, &number, sizeof number);
    ::syscall(SYS_exit_group, 127);
  }
  to_parent.reset();
  int failure = 0;
  if (::read(from_child.get(), &failure, sizeof failure) > 0) ::waitpid(pid, nullptr, 0);
  return failure;
}

}  // namespace rondo::detail
