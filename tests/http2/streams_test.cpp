#include <array>
#include <rondo/websocket.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "raw_peer.hpp"
#include "support/data.hpp"

using http::client_request;
using http::client_response;
using test::frame;
using test::outcome_of;
using test::raw_peer;
using test::seen_frame;

namespace {

constexpr http::client_options over_http2{.protocol = http2::prior_knowledge};

/// Such as `200 body`.
task<std::string> fetch(http::client client, std::string method, std::string url) {
  client_response answer = co_await client.send(client_request(method, url));
  const std::string body = co_await answer.body().read_all();
  co_return std::to_string(answer.status()) + ' ' + body;
}

task<> mirror(http::body_writer& body) {
  co_await rondo::copy(body.request().body(), body);
  body.trailers() = http::headers(body.request().body().trailers());
}

struct source_with_trailers {
  task<std::size_t> read(rondo::mutable_bytes into) {
    const std::size_t count = left.copy(into.data(), into.size());
    left.remove_prefix(count);
    co_return count;
  }
  [[nodiscard]] static http::headers_view trailers() { return http::headers_view("Sum: 1\r\n"); }

  std::string_view left;
};

std::string ok_frames(std::uint32_t stream, const std::string& body) {
  return frame(NGHTTP2_HEADERS, test::whole_head, stream, test::field(":status", "200")) +
         frame(NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, stream, body);
}

}  // namespace

VIRTUAL_TEST("routes, statuses and failures come out the same over both versions") {
  const auto describe = [](http::request& asked) {
    return http::response::text(asked.param("id") + ' ' + asked.query("q").value_or("") + ' ' +
                                std::string(asked.host()));
  };
  http::router site;
  site.get("/users/:id", describe)
      .get("/broken", [](http::request&) -> http::response { throw std::runtime_error("broken"); })
      .get("/short",
           [](http::request&) { return http::response::text("a").with("Content-Length", "2"); })
      .get("/:status", [](http::request& asked) {
        return http::response::text("body", std::stoi(asked.param("status")));
      });
  const http::server_options quiet{.on_error = [](const std::exception_ptr&) {}};
  const http::test_client first(site, quiet);
  const http2::test_client second(site, {.http = quiet});
  const std::vector<std::array<std::string, 3>> cases{
      {"GET", "/users/a%20b?q=c+d", "200 a b c d test"},
      {"HEAD", "/users/1", "200 "},
      {"PUT", "/users/1", "405 Method Not Allowed\n"},
      {"GET", "/no/such", "404 Not Found\n"},
      {"GET", "/broken", "500 Internal Server Error\n"},
      {"GET", "/short", "500 Internal Server Error\n"},
      {"GET", "/204", "204 "},
      {"GET", "/205", "205 "},
      {"GET", "/304", "304 "}};
  for (const auto& each : cases) {
    const std::string old = co_await fetch(first, each[0], "http://test" + each[1]);
    const std::string now = co_await fetch(second, each[0], "http://test" + each[1]);
    CHECK(old == each[2]);
    CHECK(now == each[2]);
  }
  const client_response answer = co_await second.get("/200");
  CHECK(answer.major_version() == 2);
}

VIRTUAL_TEST("requests share a connection and overlap, beside HTTP/1.1 and WebSocket") {
  const auto slowly = [](http::request& asked) -> task<http::response> {
    co_await rondo::sleep(1s);
    co_return http::response::text(std::to_string(asked.major_version()));
  };
  const auto greet = [](rondo::websocket::connection& peer) -> task<> {
    co_await peer.send_text("hi");
  };
  http::router site;
  site.get("/", slowly).get("/live", rondo::websocket::route(greet));
  const test::http_server server(site, {}, test::with_http2());
  const http::client client(over_http2);
  const rondo::time_point began = rondo::now();
  std::vector<task<std::string>> asked;
  while (asked.size() < 100) asked.push_back(fetch(client, "GET", server.url()));
  const std::vector<std::string> answers = co_await rondo::when_all(asked);
  CHECK(answers == std::vector<std::string>(100, "200 2"));
  CHECK((rondo::now() - began == 1s && server.stats().accepted == 1));

  asked.clear();
  while (asked.size() < 250) asked.push_back(fetch(client, "GET", server.url()));
  const std::vector<std::string> more = co_await rondo::when_all(asked);
  CHECK(more == std::vector<std::string>(250, "200 2"));
  CHECK(server.stats().accepted == 3);

  const std::string old = co_await fetch(http::client(), "GET", server.url());
  CHECK(old == "200 1");
  auto live = co_await rondo::websocket::connect(client, "ws" + server.url("/live").substr(4));
  const auto message = co_await live.receive();
  CHECK((message && message->data == "hi"));
}

LOOP_TEST("a stream's bodies flow both ways with trailers, however reads are cancelled") {
  const test::http_server server([](http::request&) { return http::response::stream(mirror); }, {},
                                 test::with_http2());
  const http::client client(over_http2);
  const std::string sent = test::noise(6 << 20);
  source_with_trailers source{sent};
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

VIRTUAL_TEST("a reset shows as disconnected, and a producer that throws resets only its stream") {
  int left = 0;
  const auto wait = [&left](http::request& asked) -> task<http::response> {
    co_await asked.disconnected();
    ++left;
    co_return http::response();
  };
  const auto broken = [](http::body_writer& body) -> task<> {
    co_await body.write("part");
    co_await test::fail_after(1ms, "broken");
  };
  http::router site;
  site.get("/wait", wait).get("/path", test::say_path).get("/broken", [broken](http::request&) {
    return http::response::stream(broken);
  });
  const test::http_server server(site, {}, test::with_http2());
  const http::client client(over_http2);
  co_await outcome_of(rondo::with_timeout(1s, client.get(server.url("/wait"))));
  const test::outcome cut = co_await outcome_of(fetch(client, "GET", server.url("/broken")));
  const std::string after = co_await fetch(client, "GET", server.url("/path"));
  CHECK_THAT(cut.what, has("INTERNAL_ERROR"));
  CHECK(server.reported() == test::trace{"broken"});
  CHECK((left == 1 && after == "200 /path" && server.stats().accepted == 1));
}

VIRTUAL_TEST("a drain sends GOAWAY, and finishes the streams that have begun") {
  test::http_server server(test::echo_body, {}, test::with_http2());
  raw_peer peer = co_await test::raw_client(server, test::post_frame(1));
  co_await rondo::sleep(1s);
  server.drain();
  const seen_frame warning = co_await peer.next(NGHTTP2_GOAWAY);
  const seen_frame last = co_await peer.next(NGHTTP2_GOAWAY);
  CHECK(warning.payload == test::big_endian(0x7fffffff) + test::big_endian(0));
  CHECK(last.payload == test::big_endian(1) + test::big_endian(0));
  co_await peer.send(frame(NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, "late"));
  const seen_frame data = co_await peer.next(NGHTTP2_DATA);
  CHECK(data.payload == "late");
  co_await server.job;
}

VIRTUAL_TEST("a request is sent again only if the server shows that it was not processed") {
  rondo::tcp_listener listener = test::listen_on_loopback();
  const std::string url = "http://" + listener.local_address().to_string() + "/";
  const http::client client(over_http2);
  auto asking = rondo::spawn(fetch, client, "POST", url);
  raw_peer first = co_await test::raw_server(listener);
  co_await first.next(NGHTTP2_HEADERS);
  co_await first.send(test::reset_frame(1, NGHTTP2_REFUSED_STREAM));
  co_await first.next(NGHTTP2_HEADERS);
  co_await first.send(frame(NGHTTP2_GOAWAY, 0, 0, test::big_endian(1) + test::big_endian(0)));
  raw_peer second = co_await test::raw_server(listener);
  co_await second.next(NGHTTP2_HEADERS);
  co_await second.send(ok_frames(1, "third time"));
  const std::string answer = co_await asking;
  CHECK(answer == "200 third time");

  auto lost = rondo::spawn([&] { return outcome_of(fetch(client, "POST", url)); });
  co_await second.next(NGHTTP2_HEADERS);
  second.stream.close();
  const test::outcome ended = co_await lost;
  CHECK_THAT(ended.what, has("POST " + url));
  const test::outcome again = co_await outcome_of(rondo::with_timeout(1s, listener.accept()));
  CHECK(again.code == errc::timed_out);
}

VIRTUAL_TEST("a response that stops short, or never comes, is an error") {
  rondo::tcp_listener listener = test::listen_on_loopback();
  const std::string url = "http://" + listener.local_address().to_string() + "/";
  const std::string begun =
      frame(NGHTTP2_HEADERS, test::whole_head, 1, test::field(":status", "200")) +
      frame(NGHTTP2_DATA, 0, 1, "part");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "imed out"}, {begun, "imed out"}, {begun + test::reset_frame(1, 0), "Unexpected end"}};
  for (const auto& each : cases) {
    const http::client client(over_http2);
    auto asking = rondo::spawn([&] { return outcome_of(fetch(client, "GET", url)); });
    raw_peer peer = co_await test::raw_server(listener);
    co_await peer.next(NGHTTP2_HEADERS);
    co_await peer.send(each.first);
    const test::outcome ended = co_await asking;
    CHECK_THAT(ended.what, has(each.second));
  }
}

VIRTUAL_TEST("a GET that meets the close of a kept HTTP/2 connection is sent again") {
  rondo::tcp_listener listener = test::listen_on_loopback();
  const std::string url = "http://" + listener.local_address().to_string() + "/";
  const http::client client(over_http2);
  auto asking = rondo::spawn(fetch, client, "GET", url);
  for (const bool closes : {true, false}) {
    raw_peer peer = co_await test::raw_server(listener);
    co_await peer.next(NGHTTP2_HEADERS);
    co_await peer.send(ok_frames(1, "fine"));
    const std::string answer = co_await asking;
    CHECK(answer == "200 fine");
    if (!closes) break;
    asking = rondo::spawn(fetch, client, "GET", url);
    co_await peer.next(NGHTTP2_HEADERS);
  }
}

VIRTUAL_TEST("an upload ends at its declared length, also with an idle_timeout of 0") {
  const http2::test_client client(test::echo_body, {}, {.idle_timeout = 0s});
  auto ends = rondo::memory_stream::pair();
  for (int round = 0; round < 2; ++round) {
    co_await ends.first.write("hello");
    client_response answer = co_await client.send(client_request("POST", client.url("/"))
                                                      .with("Content-Length", "5")
                                                      .with_stream(ends.second));
    const std::string body = co_await answer.body().read_all();
    CHECK(body == "hello");
  }
}

VIRTUAL_TEST("an idle HTTP/2 connection is closed, also if its first request was never sent") {
  rondo::tcp_listener listener = test::listen_on_loopback();
  const std::string url = "http://" + listener.local_address().to_string() + "/";
  const http::client client({.idle_timeout = 5s, .protocol = http2::prior_knowledge});
  const rondo::time_point began = rondo::now();
  const auto refused = co_await rondo::as_result(
      client.send(client_request("GET", url).with("Content-Length", "x")));
  CHECK(refused.error() == http::errc::bad_length);
  raw_peer peer = co_await test::raw_server(listener);
  const seen_frame goaway = co_await peer.next(NGHTTP2_GOAWAY);
  CHECK((goaway.code() == NGHTTP2_NO_ERROR && rondo::now() - began == 6s));
}

TEST_CASE("an idle HTTP/2 connection keeps no loop alive, and its client serves the next loop") {
  const http::client client({.idle_timeout = rondo::forever, .protocol = http2::prior_knowledge});
  for (int round = 0; round < 2; ++round) {
    const std::string body = rondo::run([&client]() -> task<std::string> {
      const test::http_server server(test::say_path, {}, test::with_http2());
      co_return co_await fetch(client, "GET", server.url("/a"));
    });
    CHECK(body == "200 /a");
  }
}
