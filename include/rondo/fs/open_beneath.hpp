#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <rondo/base/unique_fd.hpp>
#include <rondo/fs/path.hpp>
#include <system_error>
#include <utility>

namespace rondo::lowlevel {

struct found_file {
  unique_fd descriptor;
  struct statx status{};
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
  if (::statx(folder.get(), name.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &found.status) <
      0)
    return failed(errno);
  if (S_ISLNK(found.status.stx_mode)) return failed(ELOOP);
  if (!S_ISREG(found.status.stx_mode)) return found;
  constexpr int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  found.descriptor.reset(::openat(folder.get(), name.c_str(), flags));
  if (!found.descriptor ||
      ::statx(found.descriptor.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS, &found.status) < 0)
    return failed(errno);
  return found;
}

/// Follows a symbolic link only if it ends up under `root`. It blocks.
inline found_file open_beneath(const fs::path& root, const fs::path& relative) {
  found_file found = walk_down(root, relative);
  if (found.failure != ELOOP && found.failure != ENOTDIR) return found;
  std::error_code unresolved;
  const fs::path real_root = std::filesystem::canonical(root, unresolved);
  if (unresolved) return found;
  fs::path whole = real_root / relative;
  try {
    // In a simulation, an absolute link starts from the host's own root.
    whole = detail::system_path(detail::program_path(whole.native()));
  } catch (const std::system_error&) {
    return found;
  }
  const fs::path inside =
      std::filesystem::canonical(whole, unresolved).lexically_relative(real_root);
  if (unresolved || inside.empty() || *inside.begin() == "..") return found;
  return walk_down(real_root, inside);
}

}  // namespace rondo::lowlevel
