// A user's program, which serves itself one request.

#include <cstdio>
#include <rondo/io.hpp>
#include <rondo/net.hpp>

static rondo::task<> greet(rondo::tcp_stream peer) { co_await peer.write("served\n"); }

int main() {
  rondo::run([]() -> rondo::task<> {
    auto listener = rondo::tcp_listener::bind("127.0.0.1", 0);
    auto server = rondo::spawn([&listener] { return rondo::serve(listener, greet); });
    auto client = co_await rondo::tcp_stream::connect(listener.local_address());
    rondo::reader input(client);
    const auto line = co_await input.read_line();
    std::puts(line.value_or("nothing").c_str());
    listener.close();
    co_await server;
  });
}
