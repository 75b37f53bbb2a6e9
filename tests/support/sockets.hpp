#pragma once

#include <rondo/io/stream.hpp>
#include <rondo/net/tcp_listener.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "support/data.hpp"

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

/// The same in pieces of up to `most` bytes, with some turns of the loop between them.
template <rondo::writable_stream Stream>
rondo::task<> send_in_pieces(Stream& sink, std::string_view bytes, std::size_t most) {
  dice sizes(7);
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, 1 + sizes.below(most));
    co_await sink.write(piece);
    bytes.remove_prefix(piece.size());
    for (std::size_t turns = sizes.below(4); turns > 0; --turns) co_await rondo::immediate();
  }
  co_await sink.shutdown();
}

inline rondo::task<> echo(rondo::tcp_stream peer) {
  while (const rondo::buffer bytes = co_await peer.receive()) co_await peer.write(bytes);
}

}  // namespace test
