#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <optional>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/cached_lookup.hpp>
#include <rondo/fs/path.hpp>
#include <rondo/fs/path_call.hpp>
#include <rondo/io/file_state.hpp>

namespace rondo {
namespace fs {

using file_type = std::filesystem::file_type;
/// It spans the years 1678 to 2262; times beyond read as the nearer end.
using file_time = std::chrono::sys_time<std::chrono::nanoseconds>;

struct file_status {
  [[nodiscard]] bool is_regular_file() const noexcept { return type == file_type::regular; }
  [[nodiscard]] bool is_directory() const noexcept { return type == file_type::directory; }
  [[nodiscard]] bool is_symlink() const noexcept { return type == file_type::symlink; }
  [[nodiscard]] bool is_same_file(const file_status& other) const noexcept {
    return device == other.device && inode == other.inode;
  }

  file_type type = file_type::none;
  /// The permission bits, such as 0644.
  unsigned mode = 0;
  std::uint64_t size = 0;
  /// Bytes on the disk, which for a sparse file is less than `size`.
  std::uint64_t allocated = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint32_t links = 0;
  uid_t user = 0;
  gid_t group = 0;
  file_time accessed;
  file_time modified;
  file_time changed;
  /// Where the file system records it.
  std::optional<file_time> created;
};

}  // namespace fs

namespace detail {

inline fs::file_type to_file_type(unsigned mode) noexcept {
  switch (mode & S_IFMT) {
    case S_IFREG: return fs::file_type::regular;
    case S_IFDIR: return fs::file_type::directory;
    case S_IFLNK: return fs::file_type::symlink;
    case S_IFBLK: return fs::file_type::block;
    case S_IFCHR: return fs::file_type::character;
    case S_IFIFO: return fs::file_type::fifo;
    case S_IFSOCK: return fs::file_type::socket;
    default: return fs::file_type::unknown;
  }
}

inline fs::file_time to_file_time(const statx_timestamp& time) noexcept {
  constexpr std::int64_t most = INT64_MAX / std::nano::den - 1;
  return fs::file_time(std::chrono::seconds(std::clamp<std::int64_t>(time.tv_sec, -most, most)) +
                       std::chrono::nanoseconds(time.tv_nsec));
}

inline timespec to_native(fs::file_time time) noexcept {
  const std::int64_t count = time.time_since_epoch().count();
  const std::int64_t part = count % std::nano::den;
  if (part >= 0) return {.tv_sec = count / std::nano::den, .tv_nsec = part};
  return {.tv_sec = count / std::nano::den - 1, .tv_nsec = part + std::nano::den};
}

inline std::array<timespec, 2> to_timespecs(fs::file_time accessed,
                                            fs::file_time modified) noexcept {
  return {to_native(accessed), to_native(modified)};
}

inline fs::file_status to_status(const struct statx& raw) noexcept {
  constexpr std::uint64_t block_size = 512;
  fs::file_status status{.type = to_file_type(raw.stx_mode),
                         .mode = raw.stx_mode & unsigned{ALLPERMS},
                         .size = raw.stx_size,
                         .allocated = raw.stx_blocks * block_size,
                         .device = makedev(raw.stx_dev_major, raw.stx_dev_minor),
                         .inode = raw.stx_ino,
                         .links = raw.stx_nlink,
                         .user = raw.stx_uid,
                         .group = raw.stx_gid,
                         .accessed = to_file_time(raw.stx_atime),
                         .modified = to_file_time(raw.stx_mtime),
                         .changed = to_file_time(raw.stx_ctime),
                         .created = std::nullopt};
  if ((raw.stx_mask & STATX_BTIME) != 0) status.created = to_file_time(raw.stx_btime);
  return status;
}

class [[nodiscard]] path_stat final : public path_call {
 public:
  path_stat(const char* verb, const fs::path& subject, int bits)
      : path_call(opcode::statx, verb, subject, bits, status_fields) {}
  [[nodiscard]] fs::file_status value() const noexcept { return to_status(raw_); }

 private:
  bool start() override {
    data = &raw_;
    return path_call::start();
  }

  bool try_in_place(std::size_t& /*room*/) noexcept override {
    result = 0;
    return cached_lookup{path}.stat(raw_, (flags & AT_SYMLINK_NOFOLLOW) != 0 ? O_NOFOLLOW : 0);
  }

  struct statx raw_{};
};

class [[nodiscard]] file_stat final : public file_operation {
 public:
  explicit file_stat(file_state& subject) noexcept
      : file_operation(subject, opcode::statx, "stat") {
    path = "";
    flags = AT_EMPTY_PATH;
    mode = status_fields;
  }
  [[nodiscard]] fs::file_status value() const noexcept { return to_status(raw_); }

 private:
  bool start() override {
    data = &raw_;
    return file_operation::start();
  }

  bool try_in_place(std::size_t& /*room*/) noexcept override {
    result = 0;
    return stat_if_local(fd, mode, raw_);
  }

  struct statx raw_{};
};

}  // namespace detail

namespace fs {

/// Gives the `file_status` of what `name` leads to.
inline detail::path_stat stat(const path& name) { return {"stat", name, 0}; }

/// The same, but of a symbolic link itself.
inline detail::path_stat lstat(const path& name) { return {"lstat", name, AT_SYMLINK_NOFOLLOW}; }

/// False only if there is no such file. Not being allowed to look is an error.
inline task<bool> exists(path name) {
  const result<file_status> found = co_await as_result(fs::stat(name));
  const std::error_code code = found.error();
  if (code && code != std::errc::no_such_file_or_directory && code != std::errc::not_a_directory)
    throw error(code, "stat " + name.native());
  co_return found.has_value();
}

}  // namespace fs
}  // namespace rondo
