#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <rondo/base/unique_fd.hpp>
#include <rondo/core/loop_local.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/io/file_handle.hpp>
#include <rondo/io/io_handle.hpp>
#include <string>
#include <utility>

namespace rondo {
namespace detail {

class standard_streams;

/// The same pipe or terminal with flags of its own, non-blocking. Invalid if that is refused.
inline unique_fd reopen_nonblocking(int fd) {
  // Opening the master side of a terminal would make a new terminal.
  if (unsigned number = 0; ::ioctl(fd, TIOCGPTN, &number) == 0) return {};
  const int flags = (::fcntl(fd, F_GETFL) & O_ACCMODE) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  return own_new_fd(::open(("/proc/self/fd/" + std::to_string(fd)).c_str(), flags));
}

/// For a descriptor whose flags other programs share, and which therefore must not change.
inline ref_ptr<file_state> share_descriptor(int fd, const std::string& name) {
  // One that is close-on-exec was not inherited: the stream was closed and its number reused.
  if (::fcntl(fd, F_GETFD) != 0) throw_errno(EBADF, "open " + name);
  auto state = make_ref<file_state>(unique_fd::duplicate(fd), name);
  // Virtual time must not go on while a real reader is behind, so there the calls block.
  if (thread_simulator != nullptr) return state;
  const mode_t type = cached_status(fd).stx_mode;
  if (S_ISSOCK(type)) {
    state->poll_through(unique_fd::duplicate(fd), descriptor_kind::socket);
  } else if (S_ISFIFO(type) || ::isatty(fd) == 1) {
    if (unique_fd own = reopen_nonblocking(fd))
      state->poll_through(std::move(own), descriptor_kind::nonblocking);
    else
      state->poll_through(unique_fd::duplicate(fd), descriptor_kind::blocking);
  }
  return state;
}

}  // namespace detail

/// stdin, stdout or stderr, whether that is a pipe, a socket, a file or a terminal. Nothing is
/// buffered. Closing it leaves the process's own descriptor open.
class stdio_stream : public detail::file_handle<stdio_stream> {
 public:
  [[nodiscard]] bool is_terminal() const { return ::isatty(native_handle()) == 1; }

 private:
  friend detail::standard_streams;

  stdio_stream() noexcept = default;
  explicit stdio_stream(detail::ref_ptr<detail::file_state> state) noexcept
      : file_handle(std::move(state)) {}
};

namespace detail {

/// A loop's three streams, each opened when it is first asked for.
class [[gnu::visibility("default")]] standard_streams {
 public:
  static stdio_stream& get(int fd, const char* name) {
    slot& wanted = loop_local<standard_streams>::get().slots_.at(static_cast<std::size_t>(fd));
    if (!wanted.opened) wanted.stream = stdio_stream(share_descriptor(fd, name));
    wanted.opened = true;
    return wanted.stream;
  }

 private:
  struct slot {
    stdio_stream stream;
    bool opened = false;
  };

  std::array<slot, 3> slots_;
};

}  // namespace detail

/// Each loop has one of each, so its tasks' writes go out whole and in await order.
[[nodiscard]] inline stdio_stream& standard_input() {
  return detail::standard_streams::get(STDIN_FILENO, "stdin");
}
[[nodiscard]] inline stdio_stream& standard_output() {
  return detail::standard_streams::get(STDOUT_FILENO, "stdout");
}
[[nodiscard]] inline stdio_stream& standard_error() {
  return detail::standard_streams::get(STDERR_FILENO, "stderr");
}

}  // namespace rondo
