// rondo's own protocols, under partitions, resets and crashes. An exchange may fail, but must never
// give a wrong result, and must succeed once the faults are over.

#include <rondo/https.hpp>
#include <rondo/io.hpp>
#include <rondo/websocket.hpp>

#include "support/certificates.hpp"
#include "support/data.hpp"
#include "support/http2.hpp"
#include "support/sim.hpp"

namespace tls = rondo::tls;
namespace websocket = rondo::websocket;
using rondo::tcp_stream;

namespace {

const std::string& page() {
  static const std::string bytes = test::noise(70'000);
  return bytes;
}

std::string some_bytes() {
  sim::random_source& luck = sim::random();
  return page().substr(luck.below(1000), luck.below(luck.chance(0.2) ? 69'000 : 300));
}

task<> copy_back(http::body_writer& body) { co_await rondo::copy(body.request().body(), body); }

task<> echo_messages(websocket::connection& peer) {
  while (const auto message = co_await peer.receive()) co_await peer.send_binary(message->data);
}

/// What a server reports is a fault of rondo's.
task<> run_site(std::optional<tls::server_context> security) {
  http::router site;
  site.post("/whole", test::echo_body)
      .post("/streamed", [](http::request&) { return http::response::stream(copy_back); })
      .get("/live", websocket::route(echo_messages))
      .get("/files/*", http::static_files("/www"));
  http2::server_options options;
  options.http.on_error = [](const std::exception_ptr& failure) {
    std::rethrow_exception(failure);
  };
  auto listener = rondo::tcp_listener::bind("0.0.0.0", 80);
  if (!security) co_return co_await http2::serve(listener, options, site);
  tls::listener secured(listener, *security);
  co_await http2::serve(secured, options, site);
}

task<> pass_to_site(tcp_stream client) {
  auto site = co_await rondo::as_result(tcp_stream::connect("site", 80));
  rondo::result<rondo::relay_totals> relayed =
      rondo::result<rondo::relay_totals>::failure(site.error());
  if (site) relayed = co_await rondo::as_result(rondo::relay(client, *site));
  if (!relayed) client.reset();
  if (!relayed && site) site->reset();
}

task<> run_relay() {
  auto listener = rondo::tcp_listener::bind("0.0.0.0", 80);
  co_await rondo::serve(listener, pass_to_site);
}

task<> exchange_messages(const http::client& client, std::string url) {
  websocket::connection server = co_await websocket::connect(client, url);
  for (int round = 0; round < 2; ++round) {
    const std::string bytes = some_bytes();
    co_await server.send_binary(bytes);
    const auto answer = co_await server.receive();
    if (!answer) throw rondo::error(errc::closed, "receive");
    const bool same = answer->data == bytes;
    REQUIRE(same);
  }
  co_await server.close();
}

task<> exchange(const http::client& client, std::string base, std::uint64_t kind) {
  if (kind == 3) co_return co_await exchange_messages(client, "ws" + base.substr(4) + "/live");
  const std::string bytes = kind == 2 ? page() : some_bytes();
  const char* const path = kind == 0 ? "/whole" : "/streamed";
  task<http::client_response> asking =
      kind == 2 ? client.get(base + "/files/page") : client.post(base + path, bytes, "text/plain");
  http::client_response answer = co_await asking;
  // A request that was cut short on its way through the relay.
  if (answer.status() == 400 || answer.status() == 408) throw rondo::error(errc::closed, "send");
  const bool same = co_await answer.body().read_all() == bytes;
  REQUIRE((answer.ok() && same));
}

task<> run_client(std::function<http::client()> make_client, std::string base,
                  rondo::time_point calm) {
  const http::client client = make_client();
  while (rondo::now() < calm) {
    const rondo::delay patience = sim::random().between(5ms, 3s);
    static_cast<void>(co_await rondo::as_result(
        rondo::with_timeout(patience, exchange(client, base, sim::random().below(4)))));
    co_await rondo::sleep(sim::random().between(1ms, 300ms));
  }
  co_await rondo::sleep(5min);
  for (std::uint64_t kind = 0; kind < 4; ++kind) co_await exchange(client, base, kind);
}

task<> storm(sim::world& world, std::optional<tls::server_context> security,
             std::function<http::client()> make_client) {
  const rondo::time_point calm = rondo::now() + 2s;
  const std::string scheme = security ? "https://" : "http://";
  const std::array hosts{&world.start("site", run_site, security), &world.start("relay", run_relay),
                         &world.start("near", run_client, make_client, scheme + "site:80", calm),
                         &world.start("far", run_client, make_client, scheme + "relay:80", calm)};
  hosts[0]->put_file("/www/page", page());
  sim::random_source& luck = world.random();
  while (rondo::now() < calm) {
    co_await rondo::sleep(luck.between(1ms, 400ms));
    const std::uint64_t first = luck.below(2);
    sim::host& one = *hosts.at(first);
    sim::host& other = *hosts.at(first + 1 + luck.below(3 - first));
    const std::uint64_t fault = luck.below(6);
    if (fault == 0) world.partition(one, other);
    if (fault == 1) world.partition_one_way(other, one);
    if (fault == 2) world.hold(one, other);
    if (fault == 3) world.reset_connections(one, other);
    if (fault == 4) one.crash();
    if (fault == 5) world.set_link(one, other, {.latency = 20ms, .jitter = 40ms, .loss = 0.05});
    co_await rondo::sleep(luck.between(1ms, 300ms));
    world.heal();
    world.release(one, other);
    if (!one.is_running()) one.restart();
  }
  co_await rondo::when_all(*hosts[2], *hosts[3]);
}

task<> plain_storm(sim::world& world) {
  http::client_options options;
  if (world.seed() % 2 == 0) options.protocol = http2::prior_knowledge;
  return storm(world, std::nullopt, [options] { return http::client(options); });
}

}  // namespace

TEST_CASE("HTTP/1.1, HTTP/2, static files, WebSocket and relay are right through faults") {
  test::run_worlds(plain_storm, test::seed_count(200));
  for (std::uint64_t seed = 1; seed <= 10; ++seed)
    sim::check_determinism({.seed = seed}, plain_storm);
}

TEST_CASE("they are over TLS too, whose own randomness changes no run") {
  const test::certificate root("root");
  const std::string pem = root.pem();
  const tls::server_context server(
      test::certificate("site", "DNS:site,DNS:relay", &root).identity(), {.alpn = http2::alpn});
  const auto secure_storm = [&](sim::world& world) {
    http::client_options options;
    if (world.seed() % 2 == 0) options.protocol = http2::negotiated;
    return storm(world, server, [&pem, options]() -> http::client {
      return rondo::https::client(tls::client_context({.ca_pem = pem}), options);
    });
  };
  for (std::uint64_t seed = 1; seed <= test::seed_count(200) / 16; ++seed) {
    const sim::report first = sim::run({.seed = seed}, secure_storm);
    CHECK(sim::check_determinism({.seed = seed}, secure_storm).digest == first.digest);
  }
  // With this seed, the length of a session ticket could decide when a window opens.
  for (int round = 0; round < 4; ++round) sim::check_determinism({.seed = 50}, secure_storm);
}
