#include <array>
#include <cstdio>

#include "asio_setup.hpp"

namespace {

using asio::ip::tcp;
using stream = asio::basic_stream_socket<tcp, executor>;
using acceptor = asio::basic_socket_acceptor<tcp, executor>;

coroutine echo(stream peer) {
  std::array<char, 4096> bytes;
  peer.set_option(tcp::no_delay(true));
  for (asio::error_code failure; !failure;) {
    auto quietly = asio::redirect_error(use_coroutine, failure);
    const std::size_t count = co_await peer.async_read_some(asio::buffer(bytes), quietly);
    if (!failure) co_await asio::async_write(peer, asio::buffer(bytes, count), quietly);
  }
}

coroutine accept_all(acceptor listener) {
  for (;;) {
    stream peer = co_await listener.async_accept(use_coroutine);
    asio::co_spawn(listener.get_executor(), echo(std::move(peer)), asio::detached);
  }
}

}  // namespace

int main() {
  asio::io_context host(single_thread);
  acceptor listener(host.get_executor(), {asio::ip::address_v4::loopback(), 0});
  std::printf("listening on 127.0.0.1:%d\n", listener.local_endpoint().port());
  std::fflush(stdout);
  asio::co_spawn(host.get_executor(), accept_all(std::move(listener)), asio::detached);
  host.run();
}
