#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <rondo/base/error.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/io/stream_handle.hpp>
#include <string>
#include <utility>

namespace rondo {

/// One end of a pipe, or a terminal. Writing to one that nobody reads is an error, never a
/// `SIGPIPE`. `shutdown` closes it.
class pipe_stream : public detail::stream_handle<pipe_stream> {
 public:
  pipe_stream() noexcept = default;

  /// Takes over a pipe, a FIFO or a character device, and makes it non-blocking. Errors call it
  /// `name`.
  [[nodiscard]] static pipe_stream adopt(unique_fd descriptor, std::string name = "pipe") {
    struct stat status{};
    detail::check(::fstat(descriptor.get(), &status), "adopt " + name);
    if (!S_ISFIFO(status.st_mode) && !S_ISCHR(status.st_mode))
      detail::throw_errno(EINVAL, "adopt " + name + ", which is not a pipe or a terminal");
    detail::make_nonblocking(descriptor.get());
    return pipe_stream(detail::make_ref<detail::named_io_state>(
        std::move(descriptor), detail::descriptor_kind::nonblocking, std::move(name)));
  }

 private:
  explicit pipe_stream(detail::ref_ptr<detail::io_state> state) noexcept
      : stream_handle(std::move(state)) {}
};

namespace detail {

/// The reading end, then the writing end; both blocking and close-on-exec.
inline std::pair<unique_fd, unique_fd> open_pipe() {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  return own_new_fds(ends, "pipe");
}

}  // namespace detail

/// Gives the reading end, then the writing end.
[[nodiscard]] inline std::pair<pipe_stream, pipe_stream> make_pipe() {
  auto [from, to] = detail::open_pipe();
  return {pipe_stream::adopt(std::move(from)), pipe_stream::adopt(std::move(to))};
}

}  // namespace rondo
