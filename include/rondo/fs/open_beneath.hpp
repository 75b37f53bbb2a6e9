#pragma once

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <rondo/base/unique_fd.hpp>
#include <rondo/fs/path.hpp>
#include <system_error>
#include <utility>

namespace rondo::lowlevel {

struct found_file {
  unique_fd descriptor;
  struct stat status{};
  /// An `errno`.
  int failure = 0;
};

/// Goes down one name at a time and follows no link, so that no change to the tree meanwhile can
/// lead it outside. `relative` has no `..`. Only a regular file is opened for reading.
inline found_file walk_down(const fs::path& root, const fs::path& relative) {
  found_file found;
  const auto failed = [&found](int number) {
    found.failure = number;
    return std::move(found);
  };
  unique_fd folder(::open(root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return failed(errno);
  for (const fs::path& name : relative.parent_path()) {
    const int next =
        ::openat(folder.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (next < 0) return failed(errno);
    folder.reset(next);
  }
  const fs::path name = relative.filename();
  if (::fstatat(folder.get(), name.c_str(), &found.status, AT_SYMLINK_NOFOLLOW) < 0)
    return failed(errno);
  if (S_ISLNK(found.status.st_mode)) return failed(ELOOP);
  if (!S_ISREG(found.status.st_mode)) return found;
  constexpr int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  found.descriptor.reset(::openat(folder.get(), name.c_str(), flags));
  if (!found.descriptor || ::fstat(found.descriptor.get(), &found.status) < 0) return failed(errno);
  return found;
}

/// Follows a symbolic link only if it ends up under `root`. It blocks.
inline found_file open_beneath(const fs::path& root, const fs::path& relative) {
  found_file found = walk_down(root, relative);
  if (found.failure != ELOOP && found.failure != ENOTDIR) return found;
  std::error_code unresolved;
  const fs::path real_root = std::filesystem::canonical(root, unresolved);
  if (unresolved) return found;
  const fs::path inside =
      std::filesystem::canonical(real_root / relative, unresolved).lexically_relative(real_root);
  if (unresolved || inside.empty() || *inside.begin() == "..") return found;
  return walk_down(real_root, inside);
}

/// The device of a folder on a local disk. Elsewhere, and under an overlay, opening a file may ask
/// a server even if its name is cached.
inline std::optional<dev_t> local_disk_of(const fs::path& folder) noexcept {
  struct statfs about{};
  struct stat status{};
  if (::statfs(folder.c_str(), &about) < 0 || ::stat(folder.c_str(), &status) < 0) return {};
  const auto kind = static_cast<std::uint32_t>(about.f_type);
  const bool local = kind == EXT4_SUPER_MAGIC || kind == XFS_SUPER_MAGIC ||
                     kind == BTRFS_SUPER_MAGIC || kind == F2FS_SUPER_MAGIC;
  return local ? std::optional(status.st_dev) : std::nullopt;
}

/// `open_beneath` for a regular file on `disk`, without waiting. It gives no descriptor unless the
/// kernel has every name on the way in its cache, and can say so (Linux 5.12).
inline found_file open_beneath_if_cached(const fs::path& root, const fs::path& relative,
                                         dev_t disk) noexcept {
  // Those of <linux/openat2.h>, which clashes with a liburing that was built on older headers.
  constexpr std::uint64_t same_mount = 0x01;
  constexpr std::uint64_t beneath = 0x08;
  constexpr std::uint64_t cached = 0x20;
  const auto open = [](int from, const fs::path& name, std::uint64_t flags, std::uint64_t rules) {
    const std::array<std::uint64_t, 3> how{flags | O_CLOEXEC, 0, rules | cached};
    return unique_fd(
        static_cast<int>(::syscall(SYS_openat2, from, name.c_str(), &how, sizeof how)));
  };
  const unique_fd folder = open(AT_FDCWD, root, O_PATH | O_DIRECTORY, 0);
  // Opening a FIFO or a device would disturb it, so this looks first.
  const unique_fd place = open(folder.get(), relative, O_PATH, beneath | same_mount);
  struct statx seen{};
  if (::statx(place.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &seen) < 0 ||
      !S_ISREG(seen.stx_mode) || makedev(seen.stx_dev_major, seen.stx_dev_minor) != disk)
    return {};
  found_file found{
      open(folder.get(), relative, O_RDONLY | O_NONBLOCK | O_NOCTTY, beneath | same_mount)};
  if (::fstat(found.descriptor.get(), &found.status) < 0 || !S_ISREG(found.status.st_mode))
    return {};
  return found;
}

}  // namespace rondo::lowlevel
