#pragma once

#include <poll.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <rondo/base/background_writer.hpp>
#include <rondo/base/signal_mask.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::detail {

/// Blocks, even if another program has made `fd` non-blocking. Gives up at an error.
inline void write_all_blocking(const int& fd, std::string_view text) noexcept {
  while (!text.empty()) {
    const ssize_t count = ::write(fd, text.data(), text.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) return;
    pollfd room{.fd = fd, .events = POLLOUT, .revents = 0};
    if (count <= 0) ::poll(&room, 1, -1);
    if (count > 0) text.remove_prefix(static_cast<std::size_t>(count));
  }
}

/// Where the log goes by default. It neither waits for stderr's reader nor raises a signal. What it
/// drops it counts, and it says so ahead of the next entry or at exit.
class [[gnu::visibility("default")]] stderr_log {
 public:
  static constexpr int entries_per_second = 100;
  static constexpr std::size_t max_backlog = std::size_t{1} << 20;

  /// `entry` is one or more whole lines.
  static void write(std::string_view entry) noexcept {
    within_rate() ? write_at_any_rate(entry) : count_dropped(1);
  }

  static void write_at_any_rate(std::string_view entry) noexcept {
    writer::backlog() < max_backlog ? write_now(entry) : count_dropped(1);
  }

  /// For a process that is about to end: `entry` is exempt from the limits, and is waited for
  /// briefly.
  static void write_last(std::string_view entry) noexcept {
    write_now(entry);
    writer::flush();
  }

  static void count_dropped(std::uint64_t count) noexcept {
    dropped_ += count;
    if (!reports_at_exit_.exchange(true)) std::atexit([] { write_last({}); });
  }

 private:
  using writer = background_writer<int, write_all_blocking>;

  static bool within_rate() noexcept {
    const auto second =
        std::chrono::steady_clock::now().time_since_epoch() / std::chrono::seconds(1);
    if (second_.exchange(second) != second) entries_ = 0;
    return entries_++ < entries_per_second;
  }

  static void write_now(std::string_view entry) noexcept {
    std::uint64_t dropped = dropped_.exchange(0);
    try {
      if (dropped > 0) send("rondo: " + std::to_string(dropped) + " log lines were dropped\n");
      dropped = 0;
      if (!entry.empty()) send(entry);
    } catch (...) {
      count_dropped(dropped + (entry.empty() ? 0 : 1));
    }
  }

  static void send(std::string_view text) {
    const int count = writer::backlog() == 0 ? try_write(text) : 0;
    if (count == -EPIPE || count == -EBADF || std::cmp_equal(count, text.size())) return;
    writer::post(STDERR_FILENO, text.substr(count > 0 ? static_cast<std::size_t>(count) : 0));
  }

  // O_NONBLOCK would change stderr for other programs too. A terminal refuses RWF_NOWAIT, so its
  // lines always go through the writer.
  static int try_write(std::string_view text) noexcept {
    struct stat status{};
    const bool is_file = ::fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    const iovec piece{.iov_base = const_cast<char*>(text.data()), .iov_len = text.size()};
    return without_signal(is_file ? SIGXFSZ : SIGPIPE, [&] {
      return ::pwritev2(STDERR_FILENO, &piece, 1, -1, is_file ? 0 : RWF_NOWAIT);
    });
  }

  static inline constinit std::atomic<std::int64_t> second_ = 0;
  static inline constinit std::atomic<std::int64_t> entries_ = 0;
  static inline constinit std::atomic<std::uint64_t> dropped_ = 0;
  static inline constinit std::atomic<bool> reports_at_exit_ = false;
};

}  // namespace rondo::detail
