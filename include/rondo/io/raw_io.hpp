#pragma once

#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <concepts>
#include <csignal>
#include <ctime>
#include <rondo/backend/request.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/signal_mask.hpp>
#include <rondo/io/io_state.hpp>
#include <span>

// Reads and writes that never wait, for descriptors that are not sockets. Each gives a count or a
// negated `errno`.

namespace rondo::detail {

/// Which of `events`, or a hang-up or an error, hold for `fd` now.
inline short poll_now(int fd, short events) noexcept {
  if (const simulated_socket* const socket = as_simulated(fd))
    return static_cast<short>(socket->poll() & (events | POLLHUP | POLLERR));
  pollfd query{.fd = fd, .events = events, .revents = 0};
  return ::poll(&query, 1, 0) > 0 ? query.revents : short{0};
}

inline int read_now(const io_state& from, mutable_bytes into) noexcept {
  const int fd = from.fd.get();
  if (from.kind == descriptor_kind::blocking && poll_now(fd, POLLIN) == 0) return -EAGAIN;
  const std::size_t size = std::min(into.size(), request::max_transfer);
  const int result = result_of(::read(fd, into.data(), size));
  // Linux reports the end of a terminal, once its other side has closed, as EIO.
  if (result == -EIO && (poll_now(fd, POLLIN) & POLLHUP) != 0) return 0;
  if (result != 0 || from.kind != descriptor_kind::fifo) return result;
  // A FIFO reads as ended before its first writer comes, but shows a hang-up only after. By now
  // that writer may have left bytes too.
  if ((poll_now(fd, POLLIN) & POLLHUP) == 0) return -EAGAIN;
  return result_of(::read(fd, into.data(), size));
}

inline int write_now(const io_state& to, std::span<const iovec> pieces) noexcept {
  const int fd = to.fd.get();
  if (to.kind != descriptor_kind::blocking)
    return without_signal(
        SIGPIPE, [&] { return ::writev(fd, pieces.data(), static_cast<int>(pieces.size())); });
  if (poll_now(fd, POLLOUT) == 0) return -EAGAIN;
  // Being writable promises room for no more than this.
  const std::size_t size = std::min<std::size_t>(pieces.front().iov_len, PIPE_BUF);
  return without_signal(SIGPIPE, [&] { return ::write(fd, pieces.front().iov_base, size); });
}

}  // namespace rondo::detail
