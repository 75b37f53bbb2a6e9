#include <algorithm>
#include <cctype>
#include <csignal>
#include <fstream>
#include <rondo/https.hpp>
#include <rondo/io.hpp>
#include <rondo/os.hpp>
#include <rondo/sync.hpp>

#include "support/certificates.hpp"
#include "support/data.hpp"
#include "support/http.hpp"

using test::outcome_of;

namespace {

/// A listener with nothing but the four members that the concept asks for.
class queue_listener {
 public:
  using stream_type = rondo::memory_stream;

  task<rondo::memory_stream> accept() {
    std::optional<rondo::memory_stream> next = co_await waiting_.receive();
    if (!next) throw rondo::error(errc::closed, "accept");
    co_return std::move(*next);
  }

  void close() {
    is_open_ = false;
    waiting_.close();
  }

  [[nodiscard]] bool is_open() const noexcept { return is_open_; }

  task<rondo::memory_stream> connect() {
    auto ends = rondo::memory_stream::pair();
    co_await waiting_.send(std::move(ends.second));
    co_return std::move(ends.first);
  }

 private:
  rondo::channel<rondo::memory_stream> waiting_{8};
  bool is_open_ = true;
};

task<std::string> text_at(const http::client& client, std::string url) {
  http::client_response answer = co_await client.get(url);
  co_return co_await answer.body().read_all();
}

http::response say_host_and_via(http::request& asked) {
  return http::response::text(std::string(asked.host()) + std::string(asked.path()) +
                              (asked.headers().contains("Via") ? " via" : "") +
                              (asked.headers().contains("Proxy-Authorization") ? " leaked" : ""));
}

task<> shout_back(http::tunnel& peer) {
  co_await peer.write("hello ");
  co_await rondo::copy(peer, peer);
}

http::response switch_protocols(http::request& /*asked*/) {
  return http::response::upgrade("echo", shout_back);
}

task<> count_to_three(http::body_writer& body) {
  for (const char* word : {"one", "two", "three"}) co_await body.write(word);
}

/// Passes a body on in capitals.
class capitals final : public http::body_sink {
 public:
  explicit capitals(http::body_writer& next) noexcept : next_(next) {}

  void append(std::string_view content) override {
    for (const char each : content) held_ += static_cast<char>(std::toupper(each));
  }

  [[nodiscard]] std::size_t room() const noexcept override { return 4 - held_.size(); }

  task<> await_room() override {
    co_await next_.write(held_);
    held_.clear();
  }

 private:
  http::body_writer& next_;
  std::string held_;
};

task<> in_capitals(http::body_writer& body, http::response inner) {
  capitals filter(body);
  co_await inner.write_body(filter, body.request());
  co_await filter.await_room();
}

/// A tinyproxy on loopback, which wants the password `pass-1`.
struct real_proxy {
  task<> start() {
    const rondo::socket_address address = test::listen_on_loopback().local_address();
    place = address.to_string();
    std::ofstream(settings) << "Listen 127.0.0.1\nPort " << address.port()
                            << "\nBasicAuth user pass-1\nLogLevel Critical\n";
    const rondo::command command =
        rondo::command("tinyproxy", "-d", "-c", settings).output(rondo::redirect::null());
    process = co_await command.spawn();
    for (int tries = 0; tries < 1000; ++tries) {
      const auto probe = co_await rondo::as_result(rondo::tcp_stream::connect(address));
      if (probe) co_return;
      co_await rondo::sleep(10ms);
    }
    FAIL("tinyproxy did not start");
  }

  task<> stop() {
    process->kill(SIGKILL);
    co_await process->wait();
  }

  test::scratch_folder folder;
  std::string settings = folder / "tinyproxy.conf";
  std::string place;
  std::optional<rondo::child_process> process;
};

}  // namespace

VIRTUAL_TEST("http::serve takes a user's listener, and drains it even when it is full") {
  queue_listener listener;
  auto serving =
      rondo::spawn([&] { return http::serve(listener, {.max_connections = 1}, test::say_path); });
  const http::client client({.idle_timeout = 1h},
                            [&listener](const rondo::origin&) { return listener.connect(); });
  const std::string first = co_await text_at(client, "http://any.test/first");
  const std::string second = co_await text_at(client, "http://any.test/second");
  CHECK(first + second == "/first/second");
  listener.close();
  co_await rondo::with_timeout(1s, serving);
}

LOOP_TEST("the client reaches a server on a Unix socket, but sends it nothing meant for https") {
  const test::scratch_folder folder;
  const std::string path = folder / "app.sock";
  auto listener = rondo::unix_listener::bind(path);
  auto serving = rondo::spawn([&] { return http::serve(listener, say_host_and_via); });
  {
    const http::client client({}, rondo::unix_connector(path));
    const std::string said = co_await text_at(client, "http://app/status");
    CHECK(said == "app/status");
    const auto secure = co_await outcome_of(text_at(client, "https://app/status"));
    CHECK(secure.code == std::errc::protocol_not_supported);
  }
  listener.close();
  co_await serving;
}

LOOP_TEST("TLS wraps a listener and a connector of any kind") {
  const test::certificate root("root");
  const std::string pem = root.pem();
  rondo::memory_listener listener;
  rondo::tls::listener secured(
      listener,
      rondo::tls::server_context(test::certificate("site", "DNS:site.test", &root).identity()));
  rondo::serve_stats stats;
  auto serving =
      rondo::spawn([&] { return http::serve(secured, {.stats = &stats}, say_host_and_via); });
  {
    rondo::memory_stream stalled = listener.connect();
    const rondo::https::client client(rondo::tls::client_context({.ca_pem = pem}), {},
                                      listener.connector());
    const std::string said = co_await text_at(client, "https://site.test/");
    CHECK(said == "site.test/");
    const auto impostor = co_await outcome_of(text_at(client, "https://other.test/"));
    CHECK(impostor.code);
  }
  listener.close();
  co_await serving;
  CHECK(stats.accepted == 3);
  CHECK(stats.disconnects == 2);
  CHECK(stats.failures == 0);
}

LOOP_TEST("serve makes the handshake of a TLS listener before it calls the handler") {
  const test::certificate root("root");
  const std::string pem = root.pem();
  rondo::memory_listener listener;
  rondo::tls::listener secured(
      listener,
      rondo::tls::server_context(test::certificate("site", "DNS:site.test", &root).identity()));
  const auto say_name = [](rondo::tls::stream<rondo::memory_stream> peer) -> task<> {
    const std::string name(peer.server_name());
    co_await peer.write(name);
  };
  auto serving = rondo::spawn([&] { return rondo::serve(secured, say_name); });
  const rondo::tls::client_context trust({.ca_pem = pem});
  auto client = co_await rondo::tls::connect(listener.connect(), "site.test", trust);
  const rondo::buffer name = co_await client.receive();
  CHECK(name.view() == "site.test");
  listener.close();
  co_await serving;
}

LOOP_TEST("the client goes through a real proxy, with CONNECT for https") {
  const test::certificate root("root");
  const std::string pem = root.pem();
  const rondo::tls::client_context trust({.ca_pem = pem});
  const rondo::tls::server_context identity(
      test::certificate("site", "IP:127.0.0.1", &root).identity());
  auto plain = test::listen_on_loopback();
  auto secure = test::listen_on_loopback();
  const std::string plain_place = plain.local_address().to_string();
  const std::string secure_place = secure.local_address().to_string();
  auto serving_plain = rondo::spawn([&] { return http::serve(plain, say_host_and_via); });
  auto serving_secure =
      rondo::spawn([&] { return rondo::https::serve(secure, identity, say_host_and_via); });
  real_proxy proxy;
  co_await proxy.start();
  {
    const std::string login = "user:pass%2D1@" + proxy.place;
    const rondo::https::client client(
        trust, {}, http::proxy_connector({.http = login, .https = "HTTP://" + login + "/"}));
    const std::string relayed = co_await text_at(client, "http://" + plain_place + "/a");
    CHECK(relayed == plain_place + "/a via");
    const std::string tunnelled = co_await text_at(client, "https://" + secure_place + "/b");
    CHECK(tunnelled == secure_place + "/b");

    const rondo::https::client stranger(trust, {}, http::proxy_connector({.https = proxy.place}));
    const auto refused = co_await outcome_of(text_at(stranger, "https://" + secure_place + "/b"));
    CHECK(refused.code == http::errc::proxy_refused);
    CHECK(refused.what.find("407") != std::string::npos);
  }
  co_await proxy.stop();
  plain.close();
  secure.close();
  co_await rondo::when_all(serving_plain, serving_secure);
}

VIRTUAL_TEST("no_proxy names domains, addresses, networks and ports") {
  rondo::memory_listener listener;
  std::string dialled;
  const rondo::connector recorder([&](const rondo::origin& to) {
    dialled = to.host;
    return listener.connector()(to);
  });
  const rondo::connector dial = http::proxy_connector(
      {.http = "proxy.test:3128",
       .no_proxy =
           "Example.org, .dot.test *.star.test,10.0.0.0/8,,[::1]:81,fd00::/8,port.test:81\r\n"},
      recorder);
  const std::vector<std::pair<rondo::origin, bool>> cases{{{"example.org", 80}, true},
                                                          {{"a.b.example.org.", 80}, true},
                                                          {{"badexample.org", 80}, false},
                                                          {{"dot.test", 80}, true},
                                                          {{"x.star.test", 80}, true},
                                                          {{"10.2.3.4", 80}, true},
                                                          {{"11.0.0.1", 80}, false},
                                                          {{"::1", 81}, true},
                                                          {{"::1", 80}, false},
                                                          {{"fd12::5", 80}, true},
                                                          {{"port.test", 81}, true},
                                                          {{"port.test", 80}, false}};
  for (const auto& each : cases) {
    task<rondo::any_stream> dialling = dial(each.first);
    const rondo::any_stream stream = co_await dialling;
    CHECK(dialled == (each.second ? each.first.host : "proxy.test"));
  }
  CHECK_THROWS_AS(http::proxy_connector({.http = "socks5://proxy.test"}), rondo::error);
}

LOOP_TEST("the client upgrades, and loses nothing that followed the head") {
  const test::http_server server(switch_protocols);
  const http::client client;
  task<http::client_response> asking =
      client.send(http::client_request("GET", server.url()).with_upgrade("echo"));
  http::client_response answer = co_await asking;
  REQUIRE(answer.status() == 101);
  rondo::any_stream stream = answer.take_tunnel();
  CHECK_THROWS_AS(answer.take_tunnel(), rondo::usage_error);
  co_await test::write_and_shut_down(stream, "again");
  const std::string said = co_await test::read_to_end(stream);
  CHECK(said == "hello again");
}

VIRTUAL_TEST("a handler can be tested with no server, and a streamed body can be wrapped") {
  http::router routes;
  routes.post("/echo/:name", [](http::request& asked) -> task<http::response> {
    const std::string body = co_await asked.body().read_all();
    co_return http::response::text(asked.param("name") + asked.query("q").value_or("") + body);
  });
  http::request asked("POST", "/echo/a%20b?q=1", {}, "!");
  http::response answer = co_await routes(asked);
  CHECK(answer.body() == "a b1!");
  CHECK_FALSE(asked.peer_address());
  CHECK_FALSE(asked.draining());
  CHECK_THROWS_AS(http::request("GET", "no slash"), rondo::error);

  http::response wrapped =
      http::response::stream(in_capitals, http::response::stream(count_to_three));
  const std::string text = co_await wrapped.read_body();
  CHECK(text == "ONETWOTHREE");
  const auto again = co_await outcome_of(wrapped.read_body());
  CHECK(again.what.find("twice") != std::string::npos);
}

VIRTUAL_TEST("among many routes, the first that fits wins, as if each were tried alone") {
  test::dice dice(7);
  const auto pick = [&dice](std::initializer_list<const char*> parts) {
    std::string text;
    for (std::size_t left = 1 + dice.below(3); left > 0 && text.find('*') == std::string::npos;
         --left)
      text.append("/").append(std::data(parts)[dice.below(parts.size())]);
    return text;
  };
  const auto say_route = [](http::request& asked) { return http::response::text(asked.route()); };
  for (int round = 0; round < 50; ++round) {
    http::router routes;
    std::vector<std::string> patterns;
    for (int count = 0; count < 8; ++count) {
      patterns.push_back(pick({"a", "b", "ab", "", ":x", ":y", "*", "a*rest"}));
      routes.get(patterns.back(), say_route);
    }
    for (int count = 0; count < 20; ++count) {
      const std::string path = pick({"a", "b", "ab", "", "%61", "a%2Fb", "c"});
      const auto first = std::ranges::find_if(patterns, [&path](const std::string& pattern) {
        return http::internal::match_path(pattern, path, [](std::string_view, std::string_view) {});
      });
      http::request asked("GET", path);
      const http::response answer = co_await routes(asked);
      INFO(path);
      CHECK(answer.body() == (first == patterns.end() ? "Not Found\n" : *first));
    }
  }
}
