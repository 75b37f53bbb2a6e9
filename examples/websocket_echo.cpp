#include <chrono>
#include <rondo/os/graceful_shutdown.hpp>
#include <rondo/websocket.hpp>
#include <string>

#include "support/listen.hpp"

namespace {

namespace websocket = rondo::websocket;

constexpr const char* usage =
    R"(usage: websocket_echo [--origins LIST] [--grace SECONDS] [--host HOST] [--port PORT]
Sends back every WebSocket message, on any path. A page of another origin is refused unless LIST, with
commas, names it or is *. The default address is 127.0.0.1:9001; port 0 picks a free one. SIGTERM closes
every connection with 1001, and waits up to the grace period, 30 seconds by default.)";

// Awaiting the send before receiving again is what makes a slow reader slow the sender down.
rondo::task<> echo(websocket::connection& peer) {
  while (const auto message = co_await peer.receive()) co_await peer.send(*message);
}

rondo::task<> websocket_echo(rondo::endpoint address, rondo::delay grace,
                             rondo::http::handler upgrade) {
  const rondo::graceful_shutdown shutdown({.grace = grace});
  auto listener = example::listen(address);
  co_await shutdown.run(listener, rondo::http::serve(listener, upgrade));
}

int start(example::command_line& arguments) {
  const rondo::endpoint address = example::listen_address(arguments, 9001);
  const rondo::delay grace = std::chrono::duration<double>(arguments.number("--grace", 30.0));
  const std::string origins = arguments.option("--origins").value_or("");
  arguments.finish();
  rondo::run(websocket_echo, address, grace, websocket::route({.origins = origins}, echo));
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
