#include <rondo/http.hpp>
#include <rondo/rondo.hpp>

rondo::task<> greet(rondo::tcp_stream peer) { co_await peer.write("served\n"); }
