#pragma once

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdint>
#include <rondo/core.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/time/timeout.hpp>
#include <utility>

// A file's pages cost a socket nothing to hold, and the kernel sends what it holds without waking
// the loop. So a fast client is given more of a file at once than `report_room_early` would allow.
// That backlog has to drain before the next write, whose timeout would otherwise include it.

namespace rondo::http::internal {

/// A client must take this much of a file within each write timeout.
inline constexpr std::uint64_t least_slice = std::uint64_t{256} << 10;

/// How much a writable socket takes without waiting. Its buffer grows with the client's speed.
inline std::uint64_t slice_for(const tcp_stream& socket) {
  const auto buffer_size = static_cast<std::uint64_t>(socket.get_option(SOL_SOCKET, SO_SNDBUF));
  return std::clamp(buffer_size / 3, least_slice, 4 * least_slice);
}

/// Whether the peer is known to have acknowledged all that was written.
inline bool has_nothing_queued(const tcp_stream& socket) {
  int count = 0;
  return ::ioctl(socket.native_handle(), SIOCOUTQ, &count) == 0 && count == 0;
}

/// While it lasts, a socket takes a whole slice ahead of what it has sent.
class backlog_allowance {
 public:
  explicit backlog_allowance(const tcp_stream& socket)
      : socket_(socket), before_(socket.get_option(IPPROTO_TCP, TCP_NOTSENT_LOWAT)) {
    set(INT32_MAX);
  }
  backlog_allowance(backlog_allowance&&) = delete;
  ~backlog_allowance() { set(before_); }

 private:
  void set(int bytes) const noexcept {
    ::setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof bytes);
  }

  const tcp_stream& socket_;
  int before_;
};

/// Waits until the socket is writable. It times out only if a `least_slice` takes over `timeout`.
inline task<result<>> drain_backlog(tcp_stream& socket, delay timeout) {
  const auto unsent = [&socket] {
    int count = 0;
    ::ioctl(socket.native_handle(), SIOCOUTQNSD, &count);
    return static_cast<std::uint64_t>(count);
  };
  result<> drained;
  for (std::uint64_t before = unsent(); before > 0;) {
    drained = co_await as_result(with_timeout(timeout, socket.writable()));
    if (drained.error() != rondo::errc::timed_out) break;
    const std::uint64_t after = unsent();
    if (after + least_slice > std::exchange(before, after)) break;
    drained = {};
  }
  co_return drained;
}

}  // namespace rondo::http::internal
