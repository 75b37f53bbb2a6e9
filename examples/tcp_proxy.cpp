#include <chrono>
#include <rondo/core.hpp>
#include <rondo/io/copy.hpp>
#include <rondo/net/serve.hpp>
#include <rondo/time.hpp>

#include "support/listen.hpp"

namespace {

constexpr const char* usage =
    R"(usage: tcp_proxy --upstream HOST:PORT [--idle-timeout SECONDS] [--host HOST] [--port PORT]
Relays each connection to the upstream server, passing on half-closes and backpressure. One on
which nothing has moved for the idle timeout, 300 seconds by default, is reset. The default address
is 127.0.0.1:7002; port 0 picks a free one.)";

struct settings {
  rondo::endpoint upstream;
  rondo::delay idle_timeout;
};

rondo::task<> forward(rondo::tcp_stream client, const settings& proxy) {
  rondo::tcp_stream origin;
  try {
    origin = co_await rondo::with_timeout(
        proxy.idle_timeout, rondo::tcp_stream::connect(proxy.upstream.host, proxy.upstream.port));
    origin.set_idle_timeout(proxy.idle_timeout);
    co_await rondo::relay(client, origin);
  } catch (...) {
    // A plain close would look like the orderly end of a stream that was in fact cut short.
    client.reset();
    origin.reset();
    throw;
  }
}

rondo::task<> tcp_proxy(rondo::endpoint address, settings proxy) {
  auto listener = example::listen(address);
  co_await rondo::serve(listener, {.idle_timeout = proxy.idle_timeout}, forward, proxy);
}

int start(example::command_line& arguments) {
  const rondo::endpoint address = example::listen_address(arguments, 7002);
  const auto upstream = rondo::endpoint::parse(arguments.required("--upstream"));
  const std::chrono::duration<double> idle(arguments.number("--idle-timeout", 300.0, 0.001));
  arguments.finish();
  rondo::run(tcp_proxy, address, settings{upstream, idle});
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
