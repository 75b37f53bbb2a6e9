#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstddef>
#include <rondo/base/error.hpp>

namespace test {

/// Gives a system call a fixed outcome, for good. Only for a forked child.
inline void filter_call(int number, unsigned action) {
  std::array<sock_filter, 4> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(number), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{.len = steps.size(), .filter = steps.data()};
  rondo::detail::check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  rondo::detail::check(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
}

inline void refuse_call(int number, int error) {
  filter_call(number, SECCOMP_RET_ERRNO | static_cast<unsigned>(error));
}

inline void forbid_call(int number) { filter_call(number, SECCOMP_RET_KILL_PROCESS); }

}  // namespace test
