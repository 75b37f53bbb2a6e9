#pragma once

#include <rondo/io/stream.hpp>
#include <rondo/net/tcp_listener.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <string>
#include <utility>

namespace test {

inline rondo::tcp_listener listen_on_loopback() {
  return rondo::tcp_listener::bind("127.0.0.1", 0);
}

inline bool has_ipv6() {
  try {
    return rondo::tcp_listener::bind("::1", 0).is_open();
  } catch (const rondo::error&) {
    return false;
  }
}

struct connection {
  rondo::tcp_stream client;
  rondo::tcp_stream server;
};

inline rondo::task<connection> connect_pair() {
  auto listener = listen_on_loopback();
  connection both;
  both.client = co_await rondo::tcp_stream::connect(listener.local_address());
  both.server = co_await listener.accept();
  co_return both;
}

template <rondo::readable_stream Stream>
rondo::task<std::string> read_to_end(Stream& source) {
  std::string all;
  while (const rondo::buffer bytes = co_await rondo::receive(source)) all += bytes.view();
  co_return all;
}

template <rondo::writable_stream Stream>
rondo::task<> write_and_shut_down(Stream& sink, rondo::const_bytes bytes) {
  co_await sink.write(bytes);
  co_await sink.shutdown();
}

inline rondo::task<> echo(rondo::tcp_stream peer) {
  while (const rondo::buffer bytes = co_await peer.receive()) co_await peer.write(bytes);
}

}  // namespace test
