#pragma once

#include <cerrno>
#include <concepts>
#include <rondo/io/readiness.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo {
namespace detail {

template <class Call>
task<std::invoke_result_t<Call&>> retry_until_ready(int fd, direction way, Call call) {
  fd_watcher watcher;
  while (true) {
    const auto outcome = call();
    if (outcome >= 0) co_return outcome;
    const int number = errno;
    if (number == EINTR) continue;
    if (number != EAGAIN) throw_errno(number, "use descriptor " + std::to_string(fd));
    if (!watcher.is_open()) watcher = fd_watcher(fd);
    auto ready = way == direction::in ? watcher.readable() : watcher.writable();
    co_await ready;
  }
}

}  // namespace detail

namespace lowlevel {

using detail::direction;

/// Makes `call()`, a non-blocking call on `fd` that sets `errno` and gives a negative number on
/// failure. While it says `EAGAIN`, waits until `fd` is ready and makes it again. Gives its result,
/// or throws any other error. Cancelling has no effect but the calls that failed.
template <std::invocable Call>
  requires std::signed_integral<std::invoke_result_t<Call&>>
task<std::invoke_result_t<Call&>> when_ready(int fd, direction way, Call&& call) {
  refuse_temporary_closure<Call>();
  return detail::retry_until_ready(fd, way, std::forward<Call>(call));
}

}  // namespace lowlevel
}  // namespace rondo
