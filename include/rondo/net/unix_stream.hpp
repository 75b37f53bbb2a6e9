#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <concepts>
#include <rondo/core/task.hpp>
#include <rondo/io/backoff.hpp>
#include <rondo/io/named_task.hpp>
#include <rondo/io/stream_handle.hpp>
#include <rondo/net/socket_listener.hpp>
#include <rondo/net/unix_socket.hpp>
#include <string>
#include <utility>

namespace rondo {

/// A connection over a Unix socket.
class unix_stream : public detail::with_unix_features<detail::stream_handle<unix_stream>> {
 public:
  unix_stream() noexcept = default;

  /// Gives a connection, waiting if the listener's backlog is full. Cancelling leaves none open.
  template <std::same_as<unix_stream> Self = unix_stream>  // The class is not yet complete here.
  static detail::named_task<Self> connect(const unix_address& to) {
    return {"connect " + to.to_string(), connect_with_retry<Self>(to)};
  }

  /// Two that are connected to each other.
  [[nodiscard]] static std::pair<unix_stream, unix_stream> pair() {
    auto [first, second] = detail::make_unix_pair(SOCK_STREAM);
    return {unix_stream(first), unix_stream(second)};
  }

  /// Takes over a connected Unix stream socket, and makes it non-blocking. Errors call it `name`.
  [[nodiscard]] static unix_stream adopt(unique_fd socket, std::string name = "a Unix socket") {
    detail::prepare_adopted(socket.get(), true, SOCK_STREAM, false, "a Unix connection");
    return unix_stream(detail::make_unix_state(std::move(socket), std::move(name)));
  }

 private:
  friend detail::accept_operation<unix_stream>;

  explicit unix_stream(detail::ref_ptr<detail::io_state> state) noexcept
      : with_unix_features(std::move(state)) {}

  static unix_stream from_accept(unique_fd socket, const detail::peer_address& /*peer*/,
                                 const detail::io_state& listening) {
    return unix_stream(detail::make_unix_state(std::move(socket), listening.name()));
  }

  // The call never has to wait, except for room in the backlog, which no event announces.
  template <std::same_as<unix_stream> Self>
  static task<Self> connect_with_retry(unix_address to) {
    const std::string what = "connect " + to.to_string();
    unique_fd socket = detail::open_socket(AF_UNIX, SOCK_STREAM);
    detail::check(socket.get(), what);
    detail::backoff tries;
    while (::connect(socket.get(), to.data(), to.size()) < 0) {
      if (errno != EAGAIN) detail::throw_errno(errno, what);
      co_await tries.pause();
    }
    co_return Self(detail::make_unix_state(std::move(socket), to.to_string()));
  }
};

}  // namespace rondo
