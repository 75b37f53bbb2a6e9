#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include <rondo/base/unique_fd.hpp>

namespace rondo {

struct window_size {
  unsigned columns = 0;
  unsigned rows = 0;
};

/// Of the terminal that `fd` refers to. `SIGWINCH` says when it has changed.
[[nodiscard]] inline window_size terminal_size(int fd) {
  winsize size{};
  detail::check(::ioctl(fd, TIOCGWINSZ, &size), "get a terminal's size");
  return {size.ws_col, size.ws_row};
}

/// For as long as it lives, a terminal gives each key at once, echoes nothing and turns no key into
/// a signal. Output is left as it is, so `\n` still starts a line.
class raw_mode {
 public:
  explicit raw_mode(int fd) : terminal_(unique_fd::duplicate(fd)) {
    detail::check(::tcgetattr(fd, &before_), "set a terminal to raw mode");
    termios raw = before_;
    ::cfmakeraw(&raw);
    raw.c_oflag = before_.c_oflag;
    detail::check(::tcsetattr(fd, TCSANOW, &raw), "set a terminal to raw mode");
  }

  raw_mode(raw_mode&&) noexcept = default;

  ~raw_mode() {
    if (terminal_) ::tcsetattr(terminal_.get(), TCSANOW, &before_);
  }

 private:
  unique_fd terminal_;
  termios before_{};
};

}  // namespace rondo
