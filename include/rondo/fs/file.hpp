#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <limits>
#include <rondo/base/unique_fd.hpp>
#include <rondo/fs/file_job.hpp>
#include <rondo/fs/lock.hpp>
#include <rondo/fs/path.hpp>
#include <rondo/fs/status.hpp>
#include <rondo/io/file_handle.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/named_task.hpp>
#include <string>
#include <utility>

namespace rondo::detail {

// The ring would ignore the offset for a pipe, and take the largest for the current position.
inline file_state& seekable(file_state& file, std::uint64_t offset, const char* verb) {
  if (file.pollable) throw_errno(ESPIPE, verb + file.name);
  if (offset > std::numeric_limits<std::int64_t>::max())
    throw_errno(EINVAL, verb + file.name + " at offset " + std::to_string(offset));
  return file;
}

class [[nodiscard]] file_sync final : public file_operation {
 public:
  file_sync(file_state& synced, opcode call) noexcept
      : file_operation(synced, call, "sync", current_position) {}
};

}  // namespace rondo::detail

namespace rondo::fs {

/// An open file. Operations run on the ring or on worker threads, and resume in the poll phase.
/// Destroying it closes it on the spot; `close` does that off the loop's thread.
class file : public detail::file_handle<file> {
 public:
  file() noexcept = default;

  /// Takes over a descriptor. Errors call it `name`. A FIFO or a terminal is made non-blocking.
  [[nodiscard]] static file adopt(unique_fd descriptor, std::string name = "file") {
    const int fd = descriptor.get();
    const int flags = detail::check(::fcntl(fd, F_GETFL), "open " + name);
    const mode_t type = detail::cached_status(fd).stx_mode;
    auto state = detail::make_ref<detail::file_state>(std::move(descriptor), std::move(name));
    if (S_ISFIFO(type) || (S_ISCHR(type) && ::isatty(fd) == 1)) {
      detail::make_nonblocking(fd);
      using enum detail::descriptor_kind;
      state->poll_through(unique_fd::duplicate(fd), S_ISFIFO(type) ? fifo : nonblocking);
    } else if (S_ISSOCK(type)) {
      state->poll_through(unique_fd::duplicate(fd), detail::descriptor_kind::socket);
    } else {
      // With the flag, the ring would fail a read that has to go to the disk.
      ::fcntl(fd, F_SETFL, flags & ~O_NONBLOCK);
    }
    return file(std::move(state));
  }

  /// Reads up to `into.size()` bytes at `offset`; 0 means the end. The position does not move.
  detail::file_read read_at(mutable_bytes into, std::uint64_t offset) {
    return {detail::seekable(state(), offset, "read "), into, offset};
  }

  /// Writes all of `bytes` at `offset`. Once begun, it is finished even if it is cancelled.
  detail::file_write write_at(const_bytes bytes, std::uint64_t offset) {
    return {detail::seekable(state(), offset, "write "), bytes, offset};
  }

  /// Gives the `file_status`.
  detail::file_stat stat() { return detail::file_stat(state()); }

  /// Waits for the earlier `write`s, then until the file is on the disk. `sync_data` leaves out
  /// what is not needed to read it back, such as its times.
  detail::file_sync sync() { return {state(), detail::opcode::fsync}; }
  detail::file_sync sync_data() { return {state(), detail::opcode::fdatasync}; }

  /// Cuts the file to `size`, or extends it with a hole. The position does not move.
  detail::file_job<> truncate(std::uint64_t size) {
    state().torn = false;
    return {"truncate", state(), [size](const detail::job_step& step) {
              step.check(detail::sys::ftruncate(step.fd, static_cast<off_t>(size)));
            }};
  }

  /// Sets the current position, as `lseek` does, and gives it. Await earlier reads and writes
  /// first.
  detail::file_job<std::uint64_t> seek(std::int64_t offset, int whence = SEEK_SET) {
    state().torn = false;
    return {"seek", state(), [offset, whence](const detail::job_step& step) {
              return static_cast<std::uint64_t>(step.check(::lseek(step.fd, offset, whence)));
            }};
  }

  detail::file_job<> chmod(unsigned mode) {
    return {"chmod", state(),
            [mode](const detail::job_step& step) { step.check(::fchmod(step.fd, mode)); }};
  }

  detail::file_job<> chown(uid_t user, gid_t group) {
    return {"chown", state(), [user, group](const detail::job_step& step) {
              step.check(::fchown(step.fd, user, group));
            }};
  }

  detail::file_job<> utime(file_time accessed, file_time modified) {
    return {"utime", state(),
            [times = detail::to_timespecs(accessed, modified)](const detail::job_step& step) {
              step.check(::futimens(step.fd, times.data()));
            }};
  }

  /// Takes an advisory lock on the whole file, as `flock` does, until `unlock` or `close`. It holds
  /// no thread while it waits. Asking for the other mode first gives up the lock that is held.
  detail::named_task<> lock(lock_mode mode = lock_mode::exclusive) {
    return {"lock " + state().name, detail::lock_file(detail::ref_ptr(&state()), mode)};
  }
  /// False if somebody else's lock is in the way.
  detail::file_job<bool> try_lock(lock_mode mode = lock_mode::exclusive) {
    return detail::try_lock_file(state(), mode);
  }
  detail::file_job<> unlock() {
    return {"unlock", state(),
            [](const detail::job_step& step) { step.check(::flock(step.fd, LOCK_UN)); }};
  }

 private:
  explicit file(detail::ref_ptr<detail::file_state> state) noexcept
      : file_handle(std::move(state)) {}
};

}  // namespace rondo::fs
