#include <rondo/core.hpp>
#include <rondo/net/serve.hpp>

#include "support/listen.hpp"

namespace {

constexpr const char* usage = R"(usage: echo_server [--host HOST] [--port PORT]
Sends back whatever it receives. The default is 127.0.0.1:7000; port 0 picks a free one.)";

// `receive` holds no buffer while it waits. Awaiting the write before receiving again is what
// makes a slow reader slow the sender down.
rondo::task<> echo(rondo::tcp_stream peer) {
  while (const rondo::buffer bytes = co_await peer.receive()) co_await peer.write(bytes);
}

rondo::task<> echo_server(rondo::endpoint address) {
  auto listener = example::listen(address);
  co_await rondo::serve(listener, echo);
}

int start(example::command_line& arguments) {
  const rondo::endpoint address = example::listen_address(arguments, 7000);
  arguments.finish();
  rondo::run(echo_server, address);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
