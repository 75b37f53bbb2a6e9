#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <rondo/backend/request.hpp>
#include <rondo/base/worker_pool.hpp>
#include <utility>

namespace rondo::detail {

/// File operations have their own threads, as they do on the ring, so slow jobs cannot delay them.
[[gnu::visibility("default")]] inline worker_pool& file_pool() {
  static const auto pool = std::make_shared<worker_pool>("rondo-files", configured_pool_size());
  return *pool;
}

/// A request on a file or a path. Where there is no ring to take it, a worker thread does.
class file_request : public request, public work {
 public:
  /// As `offset`: at the descriptor's position, which then moves on.
  static constexpr std::uint64_t current_position = ~std::uint64_t{0};

  void execute() noexcept final {
    do result = result_of(perform());
    while (result == -EINTR && code != opcode::close);
  }
  void deliver() noexcept final { complete(); }

  /// Does the work on the loop's thread and sets `result`, if the kernel promises not to wait.
  /// False, with no effect, otherwise. It takes the bytes that it copies off `room`.
  virtual bool try_in_place(std::size_t& /*room*/) noexcept { return false; }

  /// Before and after a turn on the ring. When a transfer gets part-way and then fails, as on a
  /// full disk, the ring gives the count but leaves the position, and the next would start there
  /// again.
  void note_position() noexcept {
    const bool transfers = code == opcode::read || code == opcode::write;
    began_at_ = transfers && offset == current_position ? ::lseek(fd, 0, SEEK_CUR) : -1;
  }
  void fix_position() const noexcept {
    const bool partial = result > 0 && std::cmp_less(result, size);
    if (partial && began_at_ >= 0 && ::lseek(fd, 0, SEEK_CUR) == began_at_)
      ::lseek(fd, result, SEEK_CUR);
  }

  /// The file, or the folder that relative paths start from.
  int fd = AT_FDCWD;
  /// Sends the request to a worker thread even on io_uring.
  bool needs_worker = false;
  /// A read on a file system that says when it would have to wait, and so may be tried on the
  /// loop's thread.
  bool may_try_in_place = false;
  int flags = 0;
  /// Permissions, or the fields that `statx` should fill.
  unsigned mode = 0;
  std::uint64_t offset = 0;
  const char* path = nullptr;
  const char* new_path = nullptr;

 protected:
  file_request() noexcept = default;
  file_request(file_request&&) noexcept = default;
  ~file_request() = default;

 private:
  [[nodiscard]] long perform() const noexcept {
    const bool positioned = offset != current_position;
    const auto at = static_cast<off_t>(offset);
    switch (code) {
      case opcode::open: return ::openat(fd, path, flags, mode);
      case opcode::read: return positioned ? ::pread(fd, data, size, at) : ::read(fd, data, size);
      case opcode::write:
        return positioned ? ::pwrite(fd, data, size, at) : ::write(fd, data, size);
      case opcode::writev:
        return ::pwritev2(fd, static_cast<iovec*>(data), static_cast<int>(size), at, 0);
      case opcode::fsync: return ::fsync(fd);
      case opcode::fdatasync: return ::fdatasync(fd);
      case opcode::close: return ::close(fd);
      case opcode::statx: return ::statx(fd, path, flags, mode, static_cast<struct statx*>(data));
      case opcode::unlink: return ::unlinkat(fd, path, flags);
      case opcode::rename: return ::renameat2(fd, path, fd, new_path, static_cast<unsigned>(flags));
      case opcode::mkdir: return ::mkdirat(fd, path, mode);
      case opcode::link: return ::linkat(fd, path, fd, new_path, flags);
      case opcode::symlink: return ::symlinkat(path, fd, new_path);
      default: errno = ENOSYS; return -1;
    }
  }

  off_t began_at_ = -1;
};

}  // namespace rondo::detail
