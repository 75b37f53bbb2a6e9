#pragma once

#include <sys/socket.h>

#include <optional>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/backoff.hpp>
#include <rondo/io/named_task.hpp>
#include <rondo/net/datagram.hpp>
#include <rondo/net/unix_socket.hpp>
#include <string>
#include <utility>

namespace rondo {

/// A Unix datagram socket. Unlike UDP it drops nothing: a sender waits for the receiver.
class unix_datagram : public detail::with_unix_features<detail::io_handle<unix_datagram>> {
 public:
  unix_datagram() noexcept = default;

  /// Replaces a socket file that nothing is bound to any more. With no address, the kernel picks
  /// an abstract one, so that replies can come.
  [[nodiscard]] static unix_datagram bind(const unix_address& address = {}) {
    return adopt(detail::bind_unix_socket(address, SOCK_DGRAM));
  }

  /// Two that are connected to each other.
  [[nodiscard]] static std::pair<unix_datagram, unix_datagram> pair() {
    auto [first, second] = detail::make_unix_pair(SOCK_DGRAM);
    return {unix_datagram(first), unix_datagram(second)};
  }

  /// Takes over a Unix datagram socket, and makes it non-blocking.
  [[nodiscard]] static unix_datagram adopt(unique_fd socket) {
    detail::prepare_adopted(socket.get(), true, SOCK_DGRAM, false, "a Unix datagram socket");
    const unix_address bound =
        detail::query_address<unix_address>(socket.get(), detail::sys::getsockname);
    return unix_datagram(detail::make_unix_state(std::move(socket), bound.to_string()));
  }

  /// From now on only `peer` is heard, and `send` and `send_descriptors` go there.
  void connect(const unix_address& peer) {
    detail::check(::connect(native_handle(), peer.data(), peer.size()),
                  "connect " + peer.to_string());
  }

  detail::datagram_send<unix_address> send(const_bytes bytes) {
    return {state(), bytes, std::nullopt};
  }

  /// Sends that wait for a full receiver may be overtaken; those of `send` are not.
  detail::named_task<> send_to(const_bytes bytes, const unix_address& to) {
    return {"send to " + to.to_string(), send_with_retry(detail::ref_ptr(&state()), bytes, to)};
  }

  /// Stores the next datagram and gives its size, its sender and whether it fitted.
  detail::datagram_receive<unix_address> receive_from(mutable_bytes into) {
    return {state(), into};
  }

 private:
  explicit unix_datagram(detail::ref_ptr<detail::io_state> state) noexcept
      : with_unix_features(std::move(state)) {}

  // Only a connected socket is told when its receiver has room again.
  static task<> send_with_retry(detail::ref_ptr<detail::io_state> socket, const_bytes bytes,
                                unix_address to) {
    for (detail::backoff tries;; co_await tries.pause()) {
      const result<> sent =
          co_await as_result(detail::datagram_send<unix_address>(*socket, bytes, to, false));
      if (sent) co_return;
      if (sent.error() != std::errc::device_or_resource_busy)
        throw error(sent.error(), "send to " + to.to_string());
    }
  }
};

}  // namespace rondo
