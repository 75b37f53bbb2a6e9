// It takes the same flags as echo_server, so that compiling the two is the same job.

#include <array>
#include <cstdio>

#include "../../examples/support/command_line.hpp"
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

int start(example::command_line& arguments) {
  const auto address = asio::ip::make_address(arguments.option("--host").value_or("127.0.0.1"));
  const auto port = arguments.number<std::uint16_t>("--port", 0);
  arguments.finish();
  asio::io_context host(single_thread);
  acceptor listener(host.get_executor(), {address, port});
  std::printf("listening on %s:%d\n", address.to_string().c_str(),
              listener.local_endpoint().port());
  std::fflush(stdout);
  asio::co_spawn(host.get_executor(), accept_all(std::move(listener)), asio::detached);
  host.run();
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return example::main(argc, argv, "usage: asio_echo [--host HOST] [--port PORT]", start);
}
