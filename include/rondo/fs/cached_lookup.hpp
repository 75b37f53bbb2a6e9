#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <rondo/base/unique_fd.hpp>
#include <rondo/fs/local_mounts.hpp>

// Looking a name up on the loop's thread, where the kernel promises not to wait. A trip to a worker
// and back costs ten times as much. Any failure means only that a worker has to do it.

namespace rondo::detail {

inline constexpr unsigned status_fields = STATX_BASIC_STATS | STATX_BTIME;

/// A path, and how `openat2` is to resolve it. It needs Linux 5.12.
struct cached_lookup {
  // Those of <linux/openat2.h>, which clashes with a liburing that was built on older headers.
  static constexpr std::uint64_t no_symlinks = 0x04;
  static constexpr std::uint64_t beneath = 0x08;
  static constexpr std::uint64_t only_cached = 0x20;

  /// Invalid unless the kernel has every name on the way in its cache. Anything but `O_PATH` may
  /// wait for a server, or disturb a FIFO or a device, so `stat` comes first.
  [[nodiscard]] unique_fd open(int flags) const noexcept {
    const std::array<std::uint64_t, 3> how{static_cast<unsigned>(flags | O_CLOEXEC), 0,
                                           rules | only_cached};
    return unique_fd(static_cast<int>(::syscall(SYS_openat2, from, path, &how, sizeof how)));
  }

  /// False unless the name is cached, and is on a local disk. `flags` is 0 or `O_NOFOLLOW`.
  [[nodiscard]] bool stat(struct statx& into, int flags = 0) const noexcept {
    const unique_fd place = open(O_PATH | flags);
    return place && stat_if_local(place.get(), status_fields, into);
  }

  const char* path;
  int from = AT_FDCWD;
  std::uint64_t rules = 0;
};

}  // namespace rondo::detail
