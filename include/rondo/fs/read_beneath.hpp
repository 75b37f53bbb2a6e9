#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstddef>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/fs/cached_lookup.hpp>
#include <rondo/fs/hot_files.hpp>
#include <rondo/fs/open_beneath.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo {

namespace lowlevel {

/// A regular file has either a descriptor, or all of its `bytes`.
struct loaded_file : found_file {
  buffer bytes;
};

}  // namespace lowlevel

namespace detail {

/// False if the bytes could not all be read.
inline bool read_whole(int fd, lowlevel::loaded_file& file, bool may_wait) {
  const std::size_t size = file.status.stx_size;
  const iovec into{.iov_base = file.bytes.prepare(size).data(), .iov_len = size};
  const ssize_t count =
      may_wait ? ::preadv(fd, &into, 1, 0) : ::preadv2(fd, &into, 1, 0, RWF_NOWAIT);
  if (std::cmp_not_equal(count, size)) return false;
  file.bytes.commit(size);
  return true;
}

/// `file` has the status that `lookup` has just given.
inline bool load_in_place(const cached_lookup& lookup, std::size_t most,
                          lowlevel::loaded_file& file) {
  if (!S_ISREG(file.status.stx_mode)) return false;
  const bool is_small = file.status.stx_size <= most;
  hot_files& hot = loop_local<hot_files>::get();
  if (const int kept = is_small ? hot.find(file.status) : -1; kept >= 0)
    return read_whole(kept, file, false);
  file.descriptor = lookup.open(O_RDONLY | O_NONBLOCK | O_NOCTTY);
  struct statx opened{};
  if (!stat_if_local(file.descriptor.get(), status_fields, opened) ||
      !is_same_version(opened, file.status))
    return false;
  if (!is_small) return true;
  if (!read_whole(file.descriptor.get(), file, false)) return false;
  hot.offer(file.status, std::move(file.descriptor));
  return true;
}

}  // namespace detail

namespace lowlevel {

/// The absolute path of a folder, for use as a root. It blocks, and throws `what` for anything
/// else.
inline fs::path as_root(const fs::path& folder, const std::string& what) {
  std::error_code fault;
  if (!std::filesystem::is_directory(detail::system_path(folder.native()), fault))
    throw error(fault ? fault : make_error_code(std::errc::not_a_directory), what);
  return detail::thread_simulator != nullptr ? "/" / folder : std::filesystem::absolute(folder);
}

/// `open_beneath`, which also reads a file of up to `most` bytes. It blocks.
inline loaded_file load_beneath(const fs::path& root, const fs::path& relative, std::size_t most) {
  loaded_file file{open_beneath(detail::system_path(root.native()), relative), {}};
  if (detail::thread_simulator != nullptr) detail::thread_simulator->disguise(file.status);
  const bool is_small = S_ISREG(file.status.stx_mode) && file.status.stx_size <= most;
  if (file.descriptor && is_small && detail::read_whole(file.descriptor.get(), file, true))
    file.descriptor.reset();
  return file;
}

/// The same for a regular file, on the loop's thread. False if that might have to wait.
inline bool load_beneath_if_cached(const fs::path& root, const std::string& relative,
                                   std::size_t most, loaded_file& file) {
  using detail::cached_lookup;
  file = {};
  if (detail::thread_simulator != nullptr) return false;
  // With no link on the way, a path cannot leave the root, and one lookup does for both.
  buffer whole;
  whole.append_all(root.native(), "/", relative, std::string_view("\0", 1));
  const cached_lookup direct{.path = whole.data(), .rules = cached_lookup::no_symlinks};
  errno = 0;
  if (direct.stat(file.status)) return detail::load_in_place(direct, most, file);
  if (errno != ELOOP) return false;
  const unique_fd folder = cached_lookup{root.c_str()}.open(O_PATH | O_DIRECTORY);
  const cached_lookup inside{relative.c_str(), folder.get(), cached_lookup::beneath};
  return folder && inside.stat(file.status) && detail::load_in_place(inside, most, file);
}

}  // namespace lowlevel

}  // namespace rondo
