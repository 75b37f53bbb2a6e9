// Peers leave and fall silent all the time, so none of that may cost an exception.

#include <optional>
#include <rondo/https.hpp>
#include <rondo/websocket.hpp>
#include <string>
#include <vector>

#include "faults/faults.hpp"
#include "http2/raw_peer.hpp"
#include "support/certificates.hpp"

namespace {

task<> take_messages(rondo::websocket::connection& peer) {
  while (const auto message = co_await peer.receive()) continue;
}

http::router routine_site() {
  http::router site;
  site.get("/", test::say_path).get("/live", rondo::websocket::route(take_messages));
  return site;
}

/// What a client may have sent before it goes.
std::vector<std::string> openings() {
  const std::string upgrade =
      test::request("GET /live",
                    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n");
  const std::string over_http2 = std::string(test::preface) + test::frame(NGHTTP2_SETTINGS, 0, 0);
  return {"",
          "GET / HT",
          test::request("GET /"),
          test::request("GET /", "Connection: close\r\n") + "junk",
          upgrade,
          upgrade + std::string("\x88\x80\0\0\0\0", 6),
          over_http2,
          over_http2 + test::get_frame(1)};
}

/// Counts the exceptions from now until the server has let go of `client`.
task<long> exceptions_at(std::string ending, rondo::tcp_stream& client,
                         const rondo::serve_stats& stats) {
  co_await rondo::sleep(5ms);
  REQUIRE(stats.active == 1);
  if (ending == "reset") client.reset();
  if (ending == "close") co_await client.shutdown();
  co_await rondo::sleep(1h);
  REQUIRE(stats.active == 0);
  co_return std::exchange(faults::so_far.exceptions, 0);
}

}  // namespace

VIRTUAL_TEST("a disconnect, a timeout and a WebSocket's close throw nothing") {
  const test::http_server server(routine_site(), {}, test::with_http2());
  for (const std::string& wire : openings()) {
    for (const std::string ending : {"close", "reset", "silence"}) {
      INFO(wire << " and then " << ending);
      faults::so_far = {};
      rondo::tcp_stream client = co_await server.connect();
      co_await client.write(wire);
      const long thrown = co_await exceptions_at(ending, client, server.stats());
      CHECK(thrown == 0);
    }
  }
}

VIRTUAL_TEST("a disconnect or a timeout throws nothing under TLS, also during the handshake") {
  const test::certificate root("root");
  const std::string pem = root.pem();
  const rondo::tls::client_context trust({.ca_pem = pem});
  auto socket = test::listen_on_loopback();
  rondo::tls::listener listener(
      socket,
      rondo::tls::server_context(test::certificate("site", "DNS:site.test", &root).identity()));
  rondo::serve_stats stats;
  auto serving = rondo::spawn(
      [&] { return http2::serve(listener, {.http = {.stats = &stats}}, routine_site()); });
  for (const std::string ending : {"close", "reset", "silence"}) {
    INFO(ending);
    faults::so_far = {};
    rondo::tcp_stream mute = co_await rondo::tcp_stream::connect(socket.local_address());
    const long in_handshake = co_await exceptions_at(ending, mute, stats);
    CHECK(in_handshake == 0);
    for (const std::string& wire : openings()) {
      INFO(wire);
      rondo::tcp_stream below = co_await rondo::tcp_stream::connect(socket.local_address());
      auto client = co_await rondo::tls::connect(std::move(below), "site.test", trust);
      co_await client.write(wire);
      const long thrown = co_await exceptions_at(ending, client.next_layer(), stats);
      CHECK(thrown == 0);
    }
  }
  listener.close();
  co_await serving;
}
