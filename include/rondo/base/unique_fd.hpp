#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <rondo/base/error.hpp>
#include <rondo/base/simulator.hpp>
#include <utility>

namespace rondo {

namespace detail {

/// The lowest descriptor that is not stdin, stdout or stderr.
inline constexpr int first_own_descriptor = 3;

}  // namespace detail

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
  [[nodiscard]] static unique_fd duplicate(int fd, std::string_view what = "duplicate descriptor") {
    unique_fd copy(detail::check(::fcntl(fd, F_DUPFD_CLOEXEC, detail::first_own_descriptor), what));
    if (detail::thread_simulator != nullptr) detail::thread_simulator->on_duplicate(fd, copy.get());
    return copy;
  }

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }
  [[nodiscard]] int release() noexcept { return std::exchange(fd_, -1); }

  void reset(int fd = -1) noexcept {
    if (const int old = std::exchange(fd_, fd); old >= 0) close(old);
  }

 private:
  [[gnu::noinline]] static void close(int fd) noexcept {
    if (detail::thread_simulator != nullptr) detail::thread_simulator->on_close(fd);
    ::close(fd);
  }

  int fd_ = -1;
};

namespace detail {

/// Fills those of descriptors 0 to 2 that are closed, so that no socket or file takes the number
/// and is sent what the program prints. Reads and writes on a placeholder still fail with `EBADF`,
/// and children still find it closed.
inline void reserve_standard_descriptors() noexcept {
  for (int fd = 0; fd < first_own_descriptor; ++fd) {
    if (::fcntl(fd, F_GETFD) >= 0) continue;
    unique_fd placeholder(::open("/", O_PATH | O_CLOEXEC));
    if (placeholder.get() < first_own_descriptor) static_cast<void>(placeholder.release());
  }
}

/// Owns a descriptor that a system call has just returned, moved above 2 if need be. Invalid, with
/// `errno` set, if that call or the move failed.
inline unique_fd own_new_fd(int fd) noexcept {
  if (fd < 0 || fd >= first_own_descriptor) return unique_fd(fd);
  unique_fd moved(::fcntl(fd, F_DUPFD_CLOEXEC, first_own_descriptor));
  const int number = errno;
  ::close(fd);
  reserve_standard_descriptors();
  errno = number;
  return moved;
}

/// The same, but a failure throws.
inline unique_fd own_new_fd(int fd, std::string_view what) {
  unique_fd owned = own_new_fd(fd);
  check(owned.get(), what);
  return owned;
}

inline std::pair<unique_fd, unique_fd> own_new_fds(std::array<int, 2> ends, std::string_view what) {
  std::pair owned(own_new_fd(ends[0]), own_new_fd(ends[1]));
  if (!owned.first || !owned.second) throw_errno(EMFILE, what);
  return owned;
}

}  // namespace detail
}  // namespace rondo
