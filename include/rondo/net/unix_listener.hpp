#pragma once

#include <sys/socket.h>
#include <sys/stat.h>

#include <climits>
#include <optional>
#include <rondo/net/socket_listener.hpp>
#include <rondo/net/unix_socket.hpp>
#include <rondo/net/unix_stream.hpp>
#include <string>
#include <utility>

namespace rondo {

struct unix_listen_options {
  /// Connections that may wait to be accepted. The kernel caps it at `net.core.somaxconn`.
  int backlog = INT_MAX;
  /// The socket file's permissions, set before anybody can connect. By default the umask decides.
  std::optional<unsigned> mode{};
};
static_assert(detail::option_struct<unix_listen_options>);

/// A listening Unix socket. Its file stays when it is closed, since others may share the socket.
class unix_listener
    : public detail::with_socket_options<detail::listener_handle<unix_listener, unix_stream>> {
 public:
  unix_listener() noexcept = default;

  /// Replaces a socket file that nothing is bound to any more. It needs no loop.
  [[nodiscard]] static unix_listener bind(const unix_address& address,
                                          unix_listen_options options = {}) {
    const std::string what = "bind " + address.to_string();
    if (options.mode && (address.is_abstract() || address.is_unnamed()))
      detail::throw_errno(EINVAL, what + " with a mode, which only a path can have");
    unique_fd socket = detail::bind_unix_socket(address, SOCK_STREAM);
    if (options.mode) detail::check(::chmod(address.name().c_str(), *options.mode), what);
    detail::check(::listen(socket.get(), options.backlog), what);
    unix_listener bound = adopt(std::move(socket));
    bound.unclaimed_state().shared = false;
    return bound;
  }

  /// Takes over a listening Unix socket, and makes it non-blocking.
  [[nodiscard]] static unix_listener adopt(unique_fd socket) {
    detail::prepare_adopted(socket.get(), true, SOCK_STREAM, true, "a Unix listener");
    const unix_address bound =
        detail::query_address<unix_address>(socket.get(), detail::sys::getsockname);
    unix_listener adopted(
        detail::make_ref<detail::listener_state>(std::move(socket), bound.to_string()));
    adopted.unclaimed_state().shared = true;
    return adopted;
  }

  [[nodiscard]] unix_address local_address() const {
    return detail::query_address<unix_address>(native_handle(), detail::sys::getsockname);
  }

 private:
  explicit unix_listener(detail::ref_ptr<detail::listener_state> state) noexcept
      : with_socket_options(std::move(state)) {}
};

}  // namespace rondo
