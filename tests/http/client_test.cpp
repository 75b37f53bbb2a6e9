#include <array>
#include <rondo/io.hpp>
#include <stdexcept>

#include "support/data.hpp"
#include "support/http.hpp"

using http::client_request;
using http::client_response;
using http::response;
using rondo::tcp_stream;
using test::ok;
using test::outcome_of;

namespace {

/// A server whose every byte the test writes itself.
struct mock {
  /// Gives the next connection, once a request that ends with `ending` has come on it.
  task<tcp_stream> accept(const char* ending = "\r\n\r\n") {
    tcp_stream peer = co_await listener.accept();
    last_request = co_await test::read_through(peer, ending);
    co_return peer;
  }

  rondo::tcp_listener listener = test::listen_on_loopback();
  std::string url = "http://" + listener.local_address().to_string() + "/";
  std::string last_request;
};

task<std::string> body_of(http::client client, client_request asked) {
  client_response answer = co_await client.send(std::move(asked));
  co_return co_await answer.body().read_all();
}

task<std::string> fetch(const http::client& client, const std::string& url,
                        const char* method = "GET") {
  return body_of(client, client_request(method, url));
}

rondo::job<test::outcome> attempt(const http::client& client, const std::string& url,
                                  const char* method = "GET") {
  return rondo::spawn([client, url, method] { return outcome_of(fetch(client, url, method)); });
}

/// Leaves a connection in the client's pool, and gives its other end.
task<tcp_stream> warm_up(mock& server, const http::client& client) {
  auto first = rondo::spawn(fetch, client, server.url, "GET");
  tcp_stream peer = co_await server.accept();
  co_await peer.write(ok("warm"));
  co_await first;
  co_return peer;
}

task<> mirror(http::body_writer& body, http::request* asked) {
  co_await rondo::copy(asked->body(), body);
  body.trailers() = http::headers(asked->body().trailers());
}

task<response> redirect_or_describe(http::request& asked) {
  std::string seen = std::string(asked.method()) + ' ' + co_await asked.body().read_all();
  if (asked.path() == "/loop") co_return response::redirect("loop");
  if (const auto to = asked.query("to"))
    co_return response::redirect(*to, std::stoi(std::string(asked.path().substr(1))));
  for (const http::field each : asked.headers()) seen.append(" ").append(each.name);
  co_return response::text(seen);
}

/// Gives `left` bytes of noise, and then trailers or a failure.
struct noise_source {
  task<std::size_t> read(rondo::mutable_bytes into) {
    if (left.empty() && fails) throw std::runtime_error("source failed");
    const std::size_t count = left.copy(into.data(), into.size());
    left.remove_prefix(count);
    co_return count;
  }
  [[nodiscard]] static http::headers_view trailers() { return http::headers_view("Sum: 1\r\n"); }

  std::string_view left;
  bool fails = false;
};

}  // namespace

LOOP_TEST("a request goes out with its Host and framing, and nothing can be slipped in") {
  mock server;
  const http::client client;
  auto answer = rondo::spawn(body_of, client,
                             client_request("PUT", server.url + "a b?c#d")
                                 .with("A", "b")
                                 .with("Transfer-Encoding", "chunked")
                                 .with_body("xyz"));
  tcp_stream peer = co_await server.accept("xyz");
  CHECK(server.last_request ==
        "PUT /a%20b?c HTTP/1.1\r\nHost: " + server.listener.local_address().to_string() +
            "\r\nA: b\r\nContent-Length: 3\r\n\r\nxyz");
  co_await peer.write(
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok("done"));
  const std::string body = co_await answer;
  CHECK(body == "done");
  CHECK_THROWS_AS(client_request("GET", server.url).with("A", "b\r\nC: d"), rondo::error);
  CHECK_THROWS_AS(client_request("GET / HTTP/1.1\r\n", server.url), rondo::error);
  const auto secure = co_await outcome_of(fetch(client, "https://127.0.0.1/"));
  CHECK_THAT(secure.what, has("rondo::https::client"));
}

VIRTUAL_TEST("connections are reused when in step, and closed when they have been idle") {
  const test::http_server server(test::echo_body);
  const http::client client;
  for (const char* method : {"GET", "HEAD", "POST"}) co_await fetch(client, server.url(), method);
  client_response brief = co_await client.post(server.url(), "abc", "text/plain");
  std::array<char, 3> exactly{};
  co_await brief.body().read(exactly);
  const std::string large = test::noise(1 << 20);
  client_response answer = co_await client.post(server.url(), large, "text/plain");
  CHECK(answer.body().length() == large.size());
  const bool same = co_await answer.body().read_all() == large;
  CHECK((same && server.stats().accepted == 1));
  static_cast<void>(co_await client.post(server.url(), large, "text/plain"));
  co_await fetch(client, server.url());
  co_await rondo::sleep(3s);
  CHECK((server.stats().accepted == 2 && server.stats().active == 1));
  co_await rondo::sleep(2s);
  CHECK(server.stats().active == 0);
}

TEST_CASE("an idle connection keeps no loop alive, and its client can serve the next loop") {
  const http::client client({.idle_timeout = rondo::forever});
  for (int round = 0; round < 2; ++round) {
    const std::string body = rondo::run([&client]() -> task<std::string> {
      const test::http_server server(test::say_path);
      co_return co_await fetch(client, server.url("/a"));
    });
    CHECK(body == "/a");
  }
}

LOOP_TEST("a GET that meets the close of a pooled connection is retried, once") {
  mock server;
  const http::client client;
  for (const bool second_try_works : {true, false}) {
    tcp_stream peer = co_await warm_up(server, client);
    auto ended = attempt(client, server.url);
    co_await test::read_through(peer, "\r\n\r\n");
    peer.close();
    peer = co_await server.accept();
    if (second_try_works) co_await peer.write(ok("", "Connection: close\r\n"));
    peer.close();
    const test::outcome seen = co_await ended;
    CHECK(seen.code == (second_try_works ? std::error_code() : http::errc::unanswered));
  }
}

VIRTUAL_TEST("a POST that was sent is never replayed, and its error says so") {
  mock server;
  const http::client client;
  tcp_stream peer = co_await warm_up(server, client);
  auto ended = attempt(client, server.url, "POST");
  co_await test::read_through(peer, "\r\n\r\n");
  peer.reset();
  const test::outcome seen = co_await ended;
  CHECK(seen.code == http::errc::unanswered);
  CHECK_THAT(seen.what, has("POST " + server.url) && has("may have taken effect"));
  const auto again = co_await outcome_of(rondo::with_timeout(1s, server.listener.accept()));
  CHECK(again.code == errc::timed_out);
}

VIRTUAL_TEST("a pooled connection that has been closed, or has spoken unasked, is not used") {
  for (const bool speaks : {false, true}) {
    mock server;
    const http::client client;
    tcp_stream old = co_await warm_up(server, client);
    if (speaks)
      co_await old.write(ok("poison"));
    else
      old.close();
    auto answer = rondo::spawn(fetch, client, server.url, "POST");
    tcp_stream peer = co_await server.accept();
    co_await peer.write(ok("fresh"));
    const std::string body = co_await answer;
    CHECK(body == "fresh");
  }
}

LOOP_TEST("a response that is cut short, malformed or too large is an error") {
  mock server;
  const http::client client({.max_head = 100, .max_body = 10});
  std::string interim;
  for (int count = 0; count < 200; ++count) interim += "HTTP/1.1 100 Continue\r\n\r\n";
  const std::string status = "HTTP/1.1 200 OK\r\n";
  const std::vector<std::pair<std::string, std::error_code>> cases{
      {status + "\r\nto the end", {}},
      {status, errc::unexpected_end},
      {status + "Content-Length: 5\r\n\r\nabc", errc::unexpected_end},
      {status + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n", errc::unexpected_end},
      {status + "Transfer-Encoding: chunked\r\n\r\nzz\r\n", http::errc::bad_chunk},
      {status + "Content-Length: 11\r\n\r\n", http::errc::body_too_large},
      {status + "\r\nto the very end", http::errc::body_too_large},
      {status + std::string(100, 'a'), http::errc::head_too_large},
      {interim, http::errc::head_too_large},
      {"220 mail ready\r\n", http::errc::bad_status_line}};
  for (const auto& each : cases) {
    auto ended = attempt(client, server.url);
    tcp_stream peer = co_await server.accept();
    // A client that has seen enough may reset the connection part-way.
    static_cast<void>(co_await rondo::as_result(test::write_and_shut_down(peer, each.first)));
    const test::outcome seen = co_await ended;
    CHECK(seen.code == each.second);
  }
}

VIRTUAL_TEST("a silent server, a dribbled head and a stalled body each time out by default") {
  mock server;
  const http::client client;
  for (const char* start : {"", "HTTP/1.1 200 OK\r\nA: ", "HTTP/1.1 200 OK\r\n\r\nabc"}) {
    const rondo::time_point began = rondo::now();
    auto ended = attempt(client, server.url);
    tcp_stream peer = co_await server.accept();
    co_await peer.write(start);
    co_await rondo::sleep(50s);
    if (std::string_view(start).ends_with("A: ")) co_await peer.write("a");
    const test::outcome seen = co_await ended;
    CHECK(seen.code == errc::timed_out);
    CHECK_THAT(seen.what, has("GET " + server.url));
    CHECK(rondo::now() - began == 60s);
  }
  const auto unread =
      co_await outcome_of(client.post(server.url, std::string(32 << 20, 'x'), "text/plain"));
  CHECK(unread.code == errc::timed_out);
}

VIRTUAL_TEST("cancelling a request closes its connection and gives up its turn") {
  mock server;
  const http::client client({.max_connections = 1});
  auto first = attempt(client, server.url);
  auto second = rondo::spawn(fetch, client, server.url, "GET");
  tcp_stream peer = co_await server.accept();
  const auto early = co_await outcome_of(rondo::with_timeout(1s, server.listener.accept()));
  CHECK(early.code == errc::timed_out);
  first.cancel();
  const std::string rest = co_await test::read_to_end(peer);
  CHECK(rest.empty());
  peer = co_await server.accept();
  co_await peer.write(ok("second"));
  const std::string body = co_await second;
  CHECK(body == "second");
}

LOOP_TEST("a large body streams up while its echo streams down, however reads are cancelled") {
  const test::http_server server(
      [](http::request& asked) { return response::stream(mirror, &asked); });
  const http::client client;
  const std::string sent = test::noise(24 << 20);
  noise_source source{sent};
  client_response answer =
      co_await client.send(client_request("POST", server.url()).with_stream(source));
  std::string received;
  while (!answer.body().ended()) {
    auto got = co_await rondo::when_any(answer.body().receive(), rondo::immediate());
    if (std::get<0>(got)) received += std::get<0>(got)->view();
  }
  const bool same = received == sent;
  CHECK(same);
  CHECK(answer.body().trailers().get("Sum") == "1");
}

LOOP_TEST("an upload ends with its source's failure, a wrong length, or an early refusal") {
  const test::http_server server(test::echo_body, {.max_body = 1000});
  const http::client client;
  noise_source source{"abc", true};
  auto ended =
      co_await outcome_of(client.send(client_request("PUT", server.url()).with_stream(source)));
  CHECK(ended.what == "source failed");
  for (const char* length : {"2", "4"}) {
    source = {"abc"};
    ended = co_await outcome_of(client.send(
        client_request("PUT", server.url()).with("Content-Length", length).with_stream(source)));
    CHECK_THAT(ended.what, has(std::string("than its Content-Length of ") + length));
  }
  const client_response answer =
      co_await client.post(server.url(), std::string(32 << 20, 'x'), "text/plain");
  CHECK(answer.status() == 413);
}

LOOP_TEST("redirects are bounded, and drop credentials when they leave the origin") {
  const test::http_server home(redirect_or_describe);
  const test::http_server away(redirect_or_describe);
  const http::client client;
  const auto via = [](const std::string& from, const std::string& to) {
    return http::url(from).with_query("to", to).to_string();
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {via(home.url("/307"), "end"), "POST x Host Authorization Cookie Key Plain Content-Length"},
      {via(home.url("/302"), "/end"), "GET  Host Authorization Cookie Key Plain"},
      {via(home.url("/308"), away.url()), "POST x Host Plain Content-Length"},
      {via(home.url("/303"), via(away.url("/301"), home.url())), "GET  Host Plain"}};
  for (const auto& each : cases) {
    const std::string seen = co_await body_of(client, client_request("POST", each.first)
                                                          .with("Authorization", "a")
                                                          .with("Cookie", "b")
                                                          .with_secret("Key", "c")
                                                          .with("Plain", "d")
                                                          .with_body("x"));
    CHECK(seen == each.second);
  }
  CHECK(home.stats().accepted == 1);
  auto ended = co_await outcome_of(client.get(home.url("/loop")));
  CHECK(ended.code == http::errc::too_many_redirects);
  ended = co_await outcome_of(client.get(via(home.url("/302"), "file:///x")));
  CHECK(ended.code == http::errc::bad_url);
  noise_source source{"once"};
  client_response answer =
      co_await client.send(client_request("PUT", via(home.url("/307"), "/")).with_stream(source));
  CHECK(answer.status() == 307);
  answer = co_await http::client({.max_redirects = 0}).get(home.url("/loop"));
  CHECK(answer.headers().get("Location") == "loop");
}

VIRTUAL_TEST("body reads that are cancelled and tried again still time a silent server out") {
  mock server;
  const http::client client;
  auto asking = rondo::spawn([&] { return client.get(server.url); });
  tcp_stream peer = co_await server.accept();
  co_await peer.write("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n");
  client_response answer = co_await asking;
  const auto start = rondo::now();
  test::outcome ended;
  for (int tries = 0; tries < 100 && !ended.code; ++tries)
    ended = co_await outcome_of(rondo::when_any(answer.body().receive(), rondo::sleep(7s)));
  CHECK((ended.code == errc::timed_out && rondo::now() - start == 60s));
}

LOOP_TEST("a Host that is no host is not sent") {
  const test::http_server server(test::say_path);
  const http::client client;
  const test::outcome ended = co_await test::outcome_of(
      client.send(http::client_request("GET", server.url()).with("Host", "a b")));
  CHECK(ended.code == http::errc::bad_host);
}

namespace {

/// A source that a cancelled read would leave without its piece.
struct fragile_source {
  task<std::size_t> read(rondo::mutable_bytes into) {
    const test::guard ended(reads_ended);
    if (left == 0) co_return 0;
    --left;
    co_await rondo::sleep(1s);
    co_return std::string_view("piece ").copy(into.data(), into.size());
  }

  int left = 3;
  int reads_ended = 0;
};

task<> tick_and_mirror(http::body_writer& body, http::request* asked) {
  for (int tick = 0; tick < 10; ++tick) {
    co_await rondo::sleep(300ms);
    co_await body.write(".");
  }
  co_await rondo::copy(asked->body(), body);
}

}  // namespace

VIRTUAL_TEST("a source's read is cancelled only when the upload is given up") {
  const test::http_server server(
      [](http::request& asked) { return response::stream(tick_and_mirror, &asked); });
  const http::client client;
  const std::string echoed =
      co_await body_of(client, client_request("POST", server.url()).with_stream(fragile_source()));
  CHECK(echoed == "..........piece piece piece ");

  // Once the await has shown that the exchange is over, the source is no longer in use.
  for (const char* answer : {"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n",
                             "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nx", "nonsense\r\n"}) {
    mock early;
    fragile_source source;
    const auto upload = [&]() -> task<int> {
      co_await outcome_of(body_of(client, client_request("POST", early.url).with_stream(source)));
      co_return source.reads_ended;
    };
    auto uploading = rondo::spawn(upload);
    tcp_stream peer = co_await early.accept();
    co_await peer.write(answer);
    const int ended = co_await uploading;
    CHECK((ended == 1 && source.left == 2));
  }
}

VIRTUAL_TEST("a response may be destroyed while its body is awaited") {
  for (const bool more_came : {false, true}) {
    mock server;
    const http::client client;
    auto asking = rondo::spawn([&] { return client.get(server.url); });
    tcp_stream peer = co_await server.accept();
    co_await peer.write("HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n");
    std::optional<client_response> answer = co_await asking;
    auto reading = rondo::spawn([&] { return outcome_of(answer->body().read_all()); });
    if (more_came) co_await peer.write("part");
    answer.reset();
    const test::outcome ended = co_await reading;
    CHECK(ended.code == errc::closed);
    const auto rest = co_await rondo::as_result(test::read_to_end(peer));
    CHECK(rest.value_or("").empty());
  }
}

VIRTUAL_TEST("the client's own tasks keep no task-local value") {
  static const rondo::task_local<test::guard> key;
  mock server;
  const http::client client;
  int destroyed = 0;
  const auto ask = [&] { return fetch(client, server.url); };
  auto first = rondo::spawn([&] { return key.scope(test::guard(destroyed), ask); });
  tcp_stream peer = co_await server.accept();
  co_await peer.write(ok("kept"));
  co_await first;
  first = {};
  CHECK(destroyed == 1);
}

LOOP_TEST("more requests than max_connections may be awaited before any body is read") {
  for (const std::size_t size : {2U, 300'000U}) {
    const test::http_server server(
        [size](http::request&) { return response::text(std::string(size, 'x')); });
    const http::client client({.max_connections = 8});
    std::vector<task<client_response>> asked;
    while (asked.size() < (size == 2 ? 200 : 20)) asked.push_back(client.get(server.url()));
    std::vector<client_response> answers = co_await rondo::when_all(asked);
    for (client_response& each : answers) {
      CHECK_FALSE(each.body().ended());
      const std::string body = co_await each.body().read_all();
      REQUIRE(body.size() == size);
    }
    if (size == 2) CHECK(server.stats().accepted == 8);
  }
}

VIRTUAL_TEST("a connection that carried a sloppy response is not used again") {
  mock server;
  const http::client client;
  std::vector<tcp_stream> left_open;
  for (const char* wire :
       {"HTTP/1.1 200 OK\nContent-Length: 2\n\nok",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2  \r\nok\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\nContent-Length: 2\r\n\r\nok",
        "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"}) {
    auto asking = rondo::spawn(fetch, client, server.url, "POST");
    left_open.push_back(co_await rondo::with_timeout(1s, server.accept()));
    co_await left_open.back().write(wire);
    const std::string body = co_await asking;
    CHECK(body == "ok");
  }
}

LOOP_TEST(
    "a borrowed source is no longer in use once a whole early response has come, or after close") {
  struct stalled_source {
    task<std::size_t> read(rondo::mutable_bytes /*into*/) {
      const test::guard unwound(ended);
      co_await rondo::sleep(1h);
      co_return 0;
    }
    int ended = 0;
  };
  for (const bool is_whole : {true, false}) {
    mock server;
    const http::client client;
    stalled_source source;
    auto asking = rondo::spawn(
        [&] { return client.send(client_request("POST", server.url).with_stream(source)); });
    tcp_stream peer = co_await server.accept();
    co_await peer.write(std::string_view(is_whole
                                             ? "HTTP/1.1 401 No\r\nContent-Length: 2\r\n\r\nno"
                                             : "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nno"));
    client_response answer = co_await asking;
    CHECK(source.ended == (is_whole ? 1 : 0));
    co_await answer.close();
    CHECK(source.ended == 1);
  }
}
