#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <rondo/core/either.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/stream_handle.hpp>
#include <rondo/net/happy_eyeballs.hpp>
#include <rondo/net/socket.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/net/socket_listener.hpp>
#include <string_view>
#include <utility>

namespace rondo {

namespace detail {

/// Turns on `TCP_NODELAY`, and keep-alive probes that find a vanished peer after two minutes. A
/// socket that has keep-alive on already keeps its own times.
template <class Socket>
void set_tcp_defaults(Socket& socket) {
  socket.set_option(IPPROTO_TCP, TCP_NODELAY, 1);
  const bool configured = socket.get_option(SOL_SOCKET, SO_KEEPALIVE) != 0;
  for (const auto& [name, usual] :
       {std::pair{TCP_KEEPIDLE, 60}, {TCP_KEEPINTVL, 10}, {TCP_KEEPCNT, 6}})
    socket.set_option(IPPROTO_TCP, name, configured ? socket.get_option(IPPROTO_TCP, name) : usual);
  socket.set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
}

}  // namespace detail

struct connect_options {
  /// The local address, with port 0 for any port. Of a host's addresses, only its family's can be
  /// reached.
  std::optional<socket_address> from{};
};
static_assert(detail::option_struct<connect_options>);

/// A TCP connection over IPv4 or IPv6, with `TCP_NODELAY` and keep-alive on.
class tcp_stream : public detail::with_socket_options<
                       detail::stream_handle<tcp_stream, detail::ip_socket_state>> {
  class connect_operation;

 public:
  tcp_stream() noexcept = default;

  /// Gives a connection. Cancelling leaves none open.
  static connect_operation connect(const socket_address& to, connect_options options = {});
  /// Resolves `host` and tries its addresses, starting another every 250 ms until one answers.
  template <std::convertible_to<std::string_view> Host>
  static auto connect(const Host& host, std::uint16_t port, connect_options options = {});

  /// Takes over a connected TCP socket, and makes it non-blocking.
  [[nodiscard]] static tcp_stream adopt(unique_fd socket) {
    detail::prepare_adopted(socket.get(), false, SOCK_STREAM, false, "a TCP connection");
    const socket_address peer = detail::query_address(socket.get(), detail::sys::getpeername);
    tcp_stream adopted(std::move(socket), peer);
    detail::set_tcp_defaults(adopted);
    return adopted;
  }

  [[nodiscard]] socket_address local_address() const {
    return detail::query_address(native_handle(), detail::sys::getsockname);
  }
  /// Known even after the connection has gone.
  [[nodiscard]] socket_address peer_address() const { return unclaimed_state().address; }

  void set_no_delay(bool on) { set_option(IPPROTO_TCP, TCP_NODELAY, static_cast<int>(on)); }
  [[nodiscard]] bool no_delay() const { return get_option(IPPROTO_TCP, TCP_NODELAY) != 0; }

  /// Has the kernel probe the peer after `idle` of silence, in whole seconds up to about 9 hours.
  /// The default is a minute, and `forever` turns it off.
  void set_keep_alive(delay idle) {
    set_option(SOL_SOCKET, SO_KEEPALIVE, static_cast<int>(idle != forever));
    if (idle == forever) return;
    constexpr std::int64_t most = 32767;
    const std::int64_t seconds = std::chrono::ceil<std::chrono::seconds>(idle.length()).count();
    set_option(IPPROTO_TCP, TCP_KEEPIDLE, static_cast<int>(std::min(seconds, most)));
  }

  /// Closes with a reset, dropping what is unsent, so that the peer sees an error and not an end.
  detail::close_wait reset() {
    if (is_open()) set_option(SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
    return close();
  }

 private:
  friend detail::accept_operation<tcp_stream>;

  tcp_stream(unique_fd socket, const socket_address& peer)
      : with_socket_options(detail::make_ref<detail::ip_socket_state>(std::move(socket), peer)) {
    unclaimed_state().short_read_drains = true;
  }

  // The connection has its listener's options.
  static tcp_stream from_accept(unique_fd socket, const detail::peer_address& peer,
                                const detail::io_state& /*listening*/) {
    return {std::move(socket), {reinterpret_cast<const sockaddr*>(&peer.storage), peer.size}};
  }
};

class [[nodiscard]] tcp_stream::connect_operation final : public detail::io_operation {
 public:
  connect_operation(tcp_stream unconnected, connect_options options)
      : io_operation(unconnected.unclaimed_state(), detail::direction::out,
                     detail::opcode::connect),
        stream_(std::move(unconnected)),
        options_(options) {}

  tcp_stream value() noexcept { return std::move(stream_); }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "connect"; }

  bool start() override {
    detail::ip_socket_state& socket = stream_.state();
    socket.fd = detail::open_socket(socket.address.family(), SOCK_STREAM);
    if (!socket.fd) return fail(errno);
    detail::set_tcp_defaults(stream_);
    if (options_.from) bind_to(*options_.from);
    set_bytes(socket.address.data(), socket.address.size());
    return io_operation::start();
  }

  void bind_to(const socket_address& from) {
    const std::string what = describe() + " from " + from.to_string();
    if (from.family() != stream_.peer_address().family()) detail::throw_errno(EAFNOSUPPORT, what);
    // Choosing the port at the connect lets connections to different peers share one.
    stream_.set_option(IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    stream_.set_option(SOL_SOCKET, SO_REUSEADDR, 1);
    detail::check(detail::sys::bind(fd(), from.data(), from.size()), what);
  }

  // The handshake must not go on while the operation waits to be destroyed.
  void on_cut_short() noexcept override { handle().close(); }

  tcp_stream stream_;
  connect_options options_;
};

inline tcp_stream::connect_operation tcp_stream::connect(const socket_address& to,
                                                         connect_options options) {
  return {tcp_stream(unique_fd(), to), options};
}

// A template, so that only programs that connect pay for compiling the race.
template <std::convertible_to<std::string_view> Host>
auto tcp_stream::connect(const Host& host, std::uint16_t port, connect_options options) {
  using stream = std::conditional_t<true, tcp_stream, Host>;
  using chosen = detail::either<typename stream::connect_operation, detail::task_operation<stream>>;
  if (const auto numeric = socket_address::parse(host, port))
    return chosen(connect(*numeric, options));
  return chosen(detail::task_operation<stream>(
      detail::connection_race<stream, connect_options>::run(endpoint(host, port), options)));
}

}  // namespace rondo
