#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "raw_peer.hpp"

using test::frame;
using test::get_frame;
using test::raw_client;
using test::raw_peer;
using test::seen_frame;

namespace {

task<http::response> answer_late(http::request& asked) {
  if (asked.path() == "/late") co_await rondo::sleep(10s);
  co_return test::say_path(asked);
}

std::string repeated(std::uint32_t count, const std::function<std::string(std::uint32_t)>& make) {
  std::string frames;
  for (std::uint32_t index = 0; index < count; ++index) frames += make(2 * index + 1);
  return frames;
}

/// Each byte of its end stands for a field of 100.
std::string expanding_head(std::size_t count, std::uint32_t stream = 1) {
  const std::string remembered = '\x40' + test::field("x", std::string(100, 'x')).substr(1);
  return frame(NGHTTP2_HEADERS, test::whole_message, stream,
               test::head_of("GET", "/") + remembered + std::string(count, '\xbe'));
}

task<std::string> first_body(const test::http_server& server, std::string frames) {
  raw_peer peer = co_await raw_client(server, frames);
  const seen_frame data = co_await peer.next(NGHTTP2_DATA);
  co_return data.payload;
}

}  // namespace

VIRTUAL_TEST("a stream that was reset counts against max_streams until its handler has ended") {
  const test::http_server server(answer_late, {}, test::with_http2({.max_streams = 2}));
  raw_peer peer = co_await raw_client(server, get_frame(1, "/late") + get_frame(3, "/late"));
  co_await rondo::sleep(1s);
  co_await peer.send(test::reset_frame(1) + test::reset_frame(3) + get_frame(5));
  const seen_frame refusal = co_await peer.next(NGHTTP2_RST_STREAM);
  CHECK((refusal.stream == 5 && refusal.code() == NGHTTP2_REFUSED_STREAM));
  co_await rondo::sleep(10s);
  co_await peer.send(get_frame(7, "/again"));
  const seen_frame data = co_await peer.next(NGHTTP2_DATA);
  CHECK(data.payload == "/again");
}

VIRTUAL_TEST("a flood of frames ends its own connection, and no other") {
  const test::http_server server(test::say_path, {}, test::with_http2());
  raw_peer neighbour = co_await raw_client(server, "");
  const auto same = [](const std::string& one) {
    return repeated(600, [&one](std::uint32_t) { return one; });
  };
  const std::vector<std::string> floods{
      repeated(600, [](std::uint32_t id) { return get_frame(id) + test::reset_frame(id); }),
      same(frame(NGHTTP2_PING, 0, 0, "12345678")),
      same(frame(NGHTTP2_SETTINGS, 0, 0)),
      same(frame(NGHTTP2_PRIORITY, 0, 1, test::big_endian(0, 5))),
      test::post_frame(1) + same(frame(NGHTTP2_DATA, 0, 1)),
      frame(NGHTTP2_HEADERS, 0, 1, test::head_of("GET", "/")) +
          same(frame(NGHTTP2_CONTINUATION, 0, 1)),
      get_frame(3) + same(get_frame(1)),
      expanding_head(10'000)};
  std::uint32_t id = 1;
  for (const std::string& flood : floods) {
    raw_peer peer = co_await raw_client(server, flood);
    const seen_frame goaway = co_await peer.next(NGHTTP2_GOAWAY);
    CHECK(goaway.code() == NGHTTP2_ENHANCE_YOUR_CALM);
    co_await neighbour.send(get_frame(id += 2, "/fine"));
    const seen_frame data = co_await neighbour.next(NGHTTP2_DATA);
    CHECK(data.payload == "/fine");
  }
}

VIRTUAL_TEST("pings at a moderate rate may go on for ever") {
  const test::http_server server(answer_late, {.idle_timeout = rondo::forever},
                                 test::with_http2({.max_control_frames = 20}));
  raw_peer peer = co_await raw_client(server, "");
  for (int count = 0; count < 60; ++count) {
    co_await peer.send(frame(NGHTTP2_PING, 0, 0, "12345678"));
    const seen_frame answer = co_await peer.next(NGHTTP2_PING);
    REQUIRE(answer.payload == "12345678");
    co_await rondo::sleep(1s);
  }
}

VIRTUAL_TEST("a head past max_head is refused, also one that HPACK has made small") {
  const test::http_server server(test::say_path, {.max_head = 1000}, test::with_http2());
  const std::string body = co_await first_body(server, expanding_head(20));
  CHECK(body == "The header fields are too large\n");
}

VIRTUAL_TEST("a head for which max_buffered has no room is reset") {
  const test::http_server server(test::say_path, {.max_buffered = 20'000}, test::with_http2());
  raw_peer peer = co_await raw_client(server, test::window_setting(0) + expanding_head(500));
  co_await rondo::sleep(1s);
  co_await peer.send(expanding_head(500, 3));
  const rondo::time_point began = rondo::now();
  const seen_frame refusal = co_await peer.next(NGHTTP2_RST_STREAM);
  CHECK((refusal.stream == 3 && refusal.code() == NGHTTP2_REFUSED_STREAM && rondo::now() == began));
}

VIRTUAL_TEST("past max_total_streams a connection runs eight handlers, and its others wait") {
  int started = 0;
  const auto count = [&started](http::request& asked) {
    ++started;
    return answer_late(asked);
  };
  const test::http_server server(count, {}, test::with_http2({.max_total_streams = 20}));
  const std::string requests =
      repeated(30, [](std::uint32_t id) { return get_frame(id, "/late"); });
  const raw_peer first = co_await raw_client(server, requests);
  co_await rondo::sleep(1s);
  const raw_peer second = co_await raw_client(server, requests);
  co_await rondo::sleep(1s);
  CHECK(started == 28);
  co_await rondo::sleep(50s);
  CHECK(started == 60);
}

VIRTUAL_TEST("room on the server goes at once to a connection that waits, past one that has gone") {
  rondo::event may_answer;
  int started = 0;
  const auto hold = [&](http::request& asked) -> task<http::response> {
    ++started;
    if (asked.path() == "/first")
      co_await may_answer;
    else
      co_await rondo::sleep(1h);
    co_return test::say_path(asked);
  };
  const test::http_server server(hold, {}, test::with_http2({.max_total_streams = 20}));
  const auto ask = [&server](std::uint32_t count, const std::string& path) {
    return raw_client(server,
                      repeated(count, [&](std::uint32_t id) { return get_frame(id, path); }));
  };
  const raw_peer first = co_await ask(20, "/first");
  co_await rondo::sleep(100ms);
  raw_peer leaving = co_await ask(9, "/");
  co_await rondo::sleep(100ms);
  const raw_peer waiting = co_await ask(30, "/");
  co_await leaving.send(test::reset_frame(17));
  co_await rondo::sleep(100ms);
  CHECK(started == 20 + 8 + 8);
  may_answer.set();
  co_await rondo::sleep(1ms);
  CHECK(started == 20 + 8 + 12);
}

VIRTUAL_TEST("a request gets its turn though busy connections keep the server full") {
  const auto answer = [](http::request& asked) -> task<http::response> {
    if (asked.path() == "/endless") co_await rondo::sleep(1h);
    co_return co_await answer_late(asked);
  };
  const test::http_server server(answer, {}, test::with_http2({.max_total_streams = 16}));
  const auto many = [](std::uint32_t count, const std::string& path) {
    return repeated(count, [&](std::uint32_t id) { return get_frame(id, path); });
  };
  std::vector<raw_peer> busy;
  while (busy.size() < 3) busy.push_back(co_await raw_client(server, many(100, "/late")));
  co_await rondo::sleep(1s);
  const rondo::time_point began = rondo::now();
  const std::string body = co_await first_body(server, many(8, "/endless") + get_frame(17, "/own"));
  CHECK((body == "/own" && rondo::now() - began < 40s));
}

VIRTUAL_TEST("a client that is answered early may reset its uploads, or end them with trailers") {
  const test::http_server server(test::say_path, {.linger_timeout = 1ms},
                                 test::with_http2({.max_resets = 5, .max_control_frames = 5}));
  raw_peer peer = co_await raw_client(server, "");
  for (std::uint32_t id = 1; id < 100; id += 2) {
    co_await peer.send(test::post_frame(id));
    co_await peer.next(NGHTTP2_DATA);
    if (id < 50) {
      co_await peer.send(test::reset_frame(id));
      continue;
    }
    co_await rondo::sleep(2ms);
    co_await peer.send(frame(NGHTTP2_DATA, 0, id, "x"));
    const seen_frame reset = co_await peer.next(NGHTTP2_RST_STREAM);
    REQUIRE((reset.stream == id && reset.code() == NGHTTP2_NO_ERROR));
    co_await peer.send(frame(NGHTTP2_HEADERS, test::whole_message, id, test::field("sum", "1")));
  }
}

VIRTUAL_TEST("a faulty head costs only its own stream") {
  const test::http_server server(test::say_path, {}, test::with_http2());
  const std::string faulty = frame(NGHTTP2_HEADERS, test::whole_message, 1,
                                   test::head_of("GET", "/") + test::field("connection", "close"));
  raw_peer peer = co_await raw_client(server, faulty);
  co_await rondo::sleep(40s);
  co_await peer.send(get_frame(3, "/fine"));
  const seen_frame data = co_await peer.next(NGHTTP2_DATA);
  CHECK(data.payload == "/fine");
}

VIRTUAL_TEST("a stream's window opens only as its body is read") {
  const auto read_late = [](http::request& asked) -> task<http::response> {
    co_await rondo::sleep(10s);
    co_return co_await test::echo_body(asked);
  };
  const test::http_server server(read_late, {}, test::with_http2({.stream_window = 64 << 10}));
  const std::string piece = frame(NGHTTP2_DATA, 0, 1, std::string(16'000, 'x'));
  const rondo::time_point began = rondo::now();
  raw_peer peer = co_await raw_client(server, test::post_frame(1) + piece + piece + piece + piece);
  for (std::uint32_t opened = 0; opened == 0;) {
    const seen_frame update = co_await peer.next(NGHTTP2_WINDOW_UPDATE);
    opened = update.stream;
  }
  CHECK(rondo::now() - began == 10s);
}

VIRTUAL_TEST("no handler starts while max_queued_output is waiting for the client") {
  int started = 0;
  const auto large = [&started](http::request&) {
    ++started;
    return http::response::text(std::string(60'000, 'x'));
  };
  const test::http_server server(large, {}, test::with_http2({.max_queued_output = 200'000}));
  const std::string requests = repeated(20, [](std::uint32_t id) { return get_frame(id); });
  raw_peer peer = co_await raw_client(server, test::window_setting(0) + requests);
  co_await rondo::sleep(1s);
  CHECK(started == 4);
  co_await peer.send(test::window_setting(60'000) +
                     frame(NGHTTP2_WINDOW_UPDATE, 0, 0, test::big_endian(2'000'000)));
  for (std::size_t received = 0; received < std::size_t{20} * 60'000;) {
    const seen_frame data = co_await peer.next(NGHTTP2_DATA);
    received += data.payload.size();
  }
  CHECK(started == 20);
}

VIRTUAL_TEST(
    "an idle connection, and an unfinished head, body or response, each has its deadline") {
  const http::server_options usual;
  const test::http_server server(test::echo_body, {}, test::with_http2());
  struct stall {
    std::string frames;
    std::uint8_t ending;
    rondo::delay limit;
  };
  const std::string posted =
      test::post_frame(1) + frame(NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, "body");
  const std::vector<stall> stalls{
      {"", NGHTTP2_GOAWAY, usual.idle_timeout},
      {frame(NGHTTP2_HEADERS, 0, 1, test::head_of("GET", "/")), NGHTTP2_GOAWAY, usual.head_timeout},
      {test::post_frame(1), NGHTTP2_DATA, usual.body_timeout},
      {test::window_setting(0) + posted, NGHTTP2_RST_STREAM, usual.write_timeout}};
  for (const stall& each : stalls) {
    const rondo::time_point began = rondo::now();
    raw_peer peer = co_await raw_client(server, each.frames);
    const seen_frame last = co_await peer.next(each.ending);
    CHECK((rondo::now() - began).count() == each.limit.length().count());
    if (each.ending == NGHTTP2_DATA) CHECK(last.payload == "Timed out\n");
  }
}

VIRTUAL_TEST("max_body and max_buffered hold for streams") {
  const test::http_server server(test::echo_body, {.max_body = 1 << 20, .max_buffered = 1 << 20},
                                 test::with_http2());
  const http::client client({.protocol = http2::prior_knowledge});
  const http::client_response too_large =
      co_await client.post(server.url(), std::string(32 << 20, 'x'), "text/plain");
  CHECK(too_large.status() == 413);
  const auto piece = [](std::uint32_t id) {
    return frame(NGHTTP2_DATA, 0, id, std::string(16'000, 'x'));
  };
  const std::string unfinished =
      repeated(90, [](std::uint32_t id) { return test::post_frame(id); }) + repeated(90, piece);
  const rondo::time_point began = rondo::now();
  const std::string body = co_await first_body(server, unfinished);
  CHECK(body == "The server holds too many requests in memory\n");
  CHECK(rondo::now() == began);
}

TEST_CASE("limits that make no sense are refused by name") {
  CHECK_THROWS_WITH(test::with_http2({.max_streams = 0}), has("max_streams"));
  CHECK_THROWS_WITH(test::with_http2({.stream_window = 100}), has("stream_window"));
}
