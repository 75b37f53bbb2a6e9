#pragma once

#include <fcntl.h>
#include <poll.h>

#include <cerrno>
#include <rondo/base/unique_fd.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/raw_io.hpp>
#include <string>

namespace rondo {
namespace detail {

class [[nodiscard]] ready_wait final : public io_operation {
 public:
  ready_wait(io_state& watched, direction which) noexcept
      : io_operation(watched, which, opcode::attempt) {}

 private:
  [[nodiscard]] const char* verb() const noexcept override {
    return way == direction::in ? "wait to read" : "wait to write";
  }

  [[nodiscard]] bool is_write() const noexcept override { return false; }

  // A result of 0 would count as the end of the input.
  int attempt() noexcept override {
    return poll_now(fd(), way == direction::in ? POLLIN : POLLOUT) != 0 ? 1 : -EAGAIN;
  }
};

}  // namespace detail

/// Tells when a descriptor that other code owns is ready, without changing its flags. It watches
/// a duplicate, so the connection stays open until this is closed too.
class fd_watcher : public detail::io_handle<fd_watcher> {
 public:
  fd_watcher() noexcept = default;
  explicit fd_watcher(int fd) : io_handle(watch(fd)) {}

  /// These go on when such a call would not wait, which includes a hang-up or an error, and do so
  /// again for as long as that holds.
  detail::ready_wait readable() { return {state(), detail::direction::in}; }
  detail::ready_wait writable() { return {state(), detail::direction::out}; }

 private:
  static detail::ref_ptr<detail::io_state> watch(int fd) {
    const std::string name = "descriptor " + std::to_string(fd);
    return detail::make_ref<detail::named_io_state>(unique_fd::duplicate(fd, "watch " + name),
                                                    detail::descriptor_kind::blocking, name);
  }
};

/// One wait of an `fd_watcher`, for libraries whose descriptor may change between calls.
inline task<> wait_readable(int fd) {
  fd_watcher watcher(fd);
  co_await watcher.readable();
}

inline task<> wait_writable(int fd) {
  fd_watcher watcher(fd);
  co_await watcher.writable();
}

}  // namespace rondo
