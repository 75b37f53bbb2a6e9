// echo_per_core LOOPS: echo_server's handler, on that many loops.

#include <rondo/net.hpp>
#include <string>

#include "../examples/support/listen.hpp"

namespace {

rondo::task<> echo(rondo::tcp_stream peer) {
  while (const rondo::buffer bytes = co_await peer.receive()) co_await peer.write(bytes);
}

rondo::task<> serve(rondo::tcp_listener listener) { co_await rondo::serve(listener, echo); }

}  // namespace

int main(int argc, char** argv) {
  const std::size_t loops = argc > 1 ? std::stoul(argv[1]) : 0;
  rondo::run_per_core({.threads = loops}, example::listen({"127.0.0.1", 0}), serve);
}
