#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <limits>
#include <rondo/base/unique_fd.hpp>
#include <rondo/fs/path.hpp>
#include <rondo/io/file_handle.hpp>
#include <rondo/io/io_handle.hpp>
#include <string>
#include <utility>

namespace rondo::fs {

/// An open file. Operations run on the ring or on worker threads, and resume in the poll phase.
/// Destroying it closes it on the spot; `close` does that off the loop's thread.
class file : public detail::file_handle<file> {
 public:
  file() noexcept = default;

  /// Takes over a descriptor. Errors call it `name`. A FIFO or a terminal is made non-blocking.
  [[nodiscard]] static file adopt(unique_fd descriptor, std::string name = "file") {
    const int fd = descriptor.get();
    struct statx status{};
    // The type is cached, so this does not wait for a network file system.
    detail::check(::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status),
                  "open " + name);
    auto state = detail::make_ref<detail::file_state>(std::move(descriptor), std::move(name));
    const bool is_fifo = S_ISFIFO(status.stx_mode);
    if (is_fifo || (S_ISCHR(status.stx_mode) && ::isatty(fd) == 1)) {
      detail::make_nonblocking(fd);
      state->pollable = detail::make_ref<detail::named_io_state>(
          unique_fd::duplicate(fd),
          is_fifo ? detail::descriptor_kind::fifo : detail::descriptor_kind::nonblocking,
          state->name);
    } else {
      // With the flag, the ring would fail a read that has to go to the disk.
      ::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) & ~O_NONBLOCK);
    }
    return file(std::move(state));
  }

  /// Reads up to `into.size()` bytes at `offset`; 0 means the end. The position does not move.
  detail::file_read read_at(mutable_bytes into, std::uint64_t offset) {
    return {seekable(offset, "read "), into, offset};
  }

  /// Writes all of `bytes` at `offset`. Once begun, it is finished even if it is cancelled.
  detail::file_write write_at(const_bytes bytes, std::uint64_t offset) {
    return {seekable(offset, "write "), bytes, offset};
  }

 private:
  explicit file(detail::ref_ptr<detail::file_state> state) noexcept
      : file_handle(std::move(state)) {}

  // The ring would ignore the offset for a pipe, and take the largest for the current position.
  [[nodiscard]] detail::file_state& seekable(std::uint64_t offset, const char* verb) const {
    detail::file_state& opened = state();
    if (opened.pollable) detail::throw_errno(ESPIPE, verb + opened.name);
    if (offset > std::numeric_limits<std::int64_t>::max())
      detail::throw_errno(EINVAL, verb + opened.name + " at offset " + std::to_string(offset));
    return opened;
  }
};

}  // namespace rondo::fs
