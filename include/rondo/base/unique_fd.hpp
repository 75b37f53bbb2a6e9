#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <rondo/base/error.hpp>
#include <utility>

namespace rondo {

/// Owns a file descriptor and closes it.
class unique_fd {
 public:
  unique_fd() noexcept = default;
  explicit unique_fd(int fd) noexcept : fd_(fd) {}
  unique_fd(unique_fd&& other) noexcept : fd_(other.release()) {}
  unique_fd& operator=(unique_fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~unique_fd() { reset(); }

  /// A second, close-on-exec descriptor for what `fd` refers to.
  [[nodiscard]] static unique_fd duplicate(int fd) {
    return unique_fd(detail::check(::fcntl(fd, F_DUPFD_CLOEXEC, 0), "duplicate descriptor"));
  }

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }
  [[nodiscard]] int release() noexcept { return std::exchange(fd_, -1); }

  void reset(int fd = -1) noexcept {
    if (const int old = std::exchange(fd_, fd); old >= 0) ::close(old);
  }

 private:
  int fd_ = -1;
};

}  // namespace rondo
