#pragma once

#include <fcntl.h>

#include <chrono>
#include <rondo/base/unique_fd.hpp>
#include <rondo/fs/cached_lookup.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/fs/path.hpp>
#include <rondo/fs/path_call.hpp>
#include <utility>

namespace rondo {
namespace fs {

/// With none of `read`, `write` and `append`, a file is opened for reading.
struct open_options {
  bool read = false;
  bool write = false;
  /// Every write goes to the end.
  bool append = false;
  bool create = false;
  /// Creates the file, and fails if it exists.
  bool exclusive = false;
  bool truncate = false;
  /// For a new file, less the umask.
  unsigned mode = 0666;
  /// Further `O_` flags, such as `O_NOFOLLOW`.
  int flags = 0;
};
static_assert(detail::option_struct<open_options>);

}  // namespace fs

namespace detail {

inline int open_flags(const fs::open_options& options) noexcept {
  int bits = O_RDONLY;
  if (options.write || options.append) bits = options.read ? O_RDWR : O_WRONLY;
  if (options.append) bits |= O_APPEND;
  if (options.create) bits |= O_CREAT;
  if (options.exclusive) bits |= O_CREAT | O_EXCL;
  if (options.truncate) bits |= O_TRUNC;
  // Without O_NONBLOCK, opening a FIFO could hold a thread for ever.
  return bits | options.flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
}

class [[nodiscard]] open_operation final : public path_call, private timer_entry {
 public:
  open_operation(const fs::path& opened, const fs::open_options& options)
      : path_call(opcode::open, "open", opened, open_flags(options), options.mode),
        waits_for_lease_((options.flags & O_NONBLOCK) == 0) {}

  fs::file value() {
    fs::file opened = fs::file::adopt(std::move(opened_), name());
    unclaimed_state_of(opened).shared = false;
    return opened;
  }

 private:
  bool start() override {
    // Linux would empty a file that is opened only for reading.
    if ((flags & O_TRUNC) != 0 && (flags & O_ACCMODE) == O_RDONLY) return fail(EINVAL);
    return path_call::start();
  }

  // Opening a regular file to read changes nothing, and so needs nothing from the disk.
  bool try_in_place(std::size_t& /*room*/) noexcept override {
    if ((flags & ~(O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW)) != O_RDONLY) return false;
    const cached_lookup lookup{path};
    struct statx status{};
    if (!lookup.stat(status, flags & O_NOFOLLOW) || !S_ISREG(status.stx_mode)) return false;
    result = lookup.open(flags).release();
    return result >= 0;
  }

  bool advance() noexcept override {
    opened_ = own_new_fd(result);
    return opened_ || fail(errno);
  }

  // The holder of a lease has now been told to give it up. The kernel breaks it if that takes long.
  bool will_retry() noexcept override {
    if (waits_for_lease_) loop().timers().arm(*this, loop().now() + std::chrono::milliseconds(5));
    return waits_for_lease_;
  }

  void on_due() noexcept override {
    if (waiting() && !try_submit()) finish_now();
  }

  unique_fd opened_;
  bool waits_for_lease_;
};

}  // namespace detail

namespace fs {

/// Gives the open `file`. Cancelling leaves none open.
inline detail::open_operation open(const path& name, open_options options = {}) {
  return {name, options};
}

}  // namespace fs
}  // namespace rondo
