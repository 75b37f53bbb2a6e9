#pragma once

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <rondo/backend/request.hpp>
#include <rondo/base/error.hpp>
#include <rondo/base/unique_fd.hpp>
#include <string>

// The calls on a pidfd, which glibc names only since 2.36.

namespace rondo::detail {

/// Invalid, with `errno` set, on failure.
inline unique_fd open_pidfd(pid_t pid) noexcept {
  return own_new_fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
}

/// These give 0, or a negated `errno`.
inline int signal_pidfd(int pidfd, int number, unsigned flags) noexcept {
  return result_of(::syscall(SYS_pidfd_send_signal, pidfd, number, nullptr, flags));
}
inline int wait_for_pidfd(int pidfd, siginfo_t& info, int flags) noexcept {
  constexpr auto by_pidfd = static_cast<idtype_t>(3);  // P_PIDFD
  return result_of(::waitid(by_pidfd, static_cast<id_t>(pidfd), &info, WEXITED | flags));
}

/// Tries the calls on this process, so that no program is started that could not be managed.
inline void require_pidfds(const std::string& what) {
  const auto require = [&what](int result, const char* call) {
    if (result == -ENOSYS || result == -EPERM || result == -EINVAL)
      throw_errno(-result, what + ", " + call + " (rondo needs Linux 5.4)");
    if (result < 0) throw_errno(-result, what);
  };
  const unique_fd self = open_pidfd(::getpid());
  require(result_of(self.get()), "pidfd_open");
  require(signal_pidfd(self.get(), 0, 0), "pidfd_send_signal");
  siginfo_t info{};
  const int waited = wait_for_pidfd(self.get(), info, WNOHANG);
  if (waited != -ECHILD) require(waited, "waitid on a pidfd");
}

}  // namespace rondo::detail
