#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <bit>
#include <cstddef>
#include <rondo/base/error.hpp>
#include <span>

namespace test {

/// Filters last for good, so they are only for a forked child.
inline void install_filter(std::span<sock_filter> steps) {
  const sock_fprog program{.len = static_cast<unsigned short>(steps.size()),
                           .filter = steps.data()};
  rondo::detail::check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  rondo::detail::check(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
}

/// Gives a system call a fixed outcome.
inline void filter_call(int number, unsigned action) {
  std::array<sock_filter, 4> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(number), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  install_filter(steps);
}

/// Refuses a system call only when the argument at `index`, counting from 0, is `value`.
inline void refuse_argument(int number, unsigned index, unsigned value, int error) {
  constexpr unsigned low_half = std::endian::native == std::endian::little ? 0 : 4;
  constexpr unsigned first = offsetof(seccomp_data, args) + low_half;
  std::array<sock_filter, 6> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(number), 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, first + (8 * index)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | static_cast<unsigned>(error)),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  install_filter(steps);
}

inline void refuse_call(int number, int error) {
  filter_call(number, SECCOMP_RET_ERRNO | static_cast<unsigned>(error));
}

inline void forbid_call(int number) { filter_call(number, SECCOMP_RET_KILL_PROCESS); }

}  // namespace test
