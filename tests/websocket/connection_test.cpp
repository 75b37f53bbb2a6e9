#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <rondo/https.hpp>
#include <rondo/io.hpp>
#include <rondo/os.hpp>
#include <rondo/websocket.hpp>
#include <string>
#include <vector>

#include "support/certificates.hpp"
#include "support/http.hpp"
#include "support/websocket.hpp"

namespace {

namespace websocket = rondo::websocket;
namespace op = test::op;
using test::client_frame;
using test::close_payload;
using test::outcome_of;
using test::server_frame;
using test::trace;

const std::string upgrade_fields =
    "Connection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";

task<> echo(websocket::connection& peer) {
  while (const auto message = co_await peer.receive()) co_await peer.send(*message);
}

std::string ending(const websocket::connection& peer) {
  return std::to_string(peer.status().code) + ' ' + peer.status().reason;
}

task<> echo_and_note(websocket::connection& peer, trace* seen) {
  co_await echo(peer);
  seen->push_back(ending(peer));
}

task<> listen_to(websocket::connection& peer, websocket::topic& room, trace* seen) {
  const websocket::subscription membership = room.subscribe(peer);
  while (const auto message = co_await peer.receive()) room.publish(*message, &peer);
  seen->push_back(ending(peer));
}

task<std::string> next_text(websocket::connection& peer) {
  const std::optional<websocket::message> message = co_await peer.receive();
  co_return message ? message->data : "closed " + ending(peer);
}

/// A connection on which the test writes frames itself.
task<rondo::memory_stream> open_raw(const http::test_client& client) {
  rondo::memory_stream stream = client.connect();
  const std::string head = test::request("GET /", upgrade_fields);
  co_await stream.write(head);
  const std::string answer = co_await test::read_through(stream, "\r\n\r\n");
  REQUIRE(answer.starts_with("HTTP/1.1 101"));
  co_return stream;
}

task<> exchange_messages(websocket::connection peer) {
  for (const std::size_t size : {0U, 1U, 126U, 70'000U, 3'000'000U}) {
    const websocket::message sent(test::noise(size), websocket::message_type::binary);
    co_await peer.send(sent);
    const auto received = co_await peer.receive();
    CHECK((received == sent));
  }
  co_await peer.send_text("naïve");
  const auto text = co_await peer.receive();
  CHECK(text == websocket::message("naïve"));
  co_await peer.close(4001, "done");
  CHECK(ending(peer) == "4001 done");
}

}  // namespace

LOOP_TEST("messages of any size go there and back, and both ends learn why it closed") {
  trace seen;
  const test::http_server server(websocket::route(echo_and_note, &seen));
  const std::string address = "ws" + server.url().substr(4);
  websocket::connection peer = co_await websocket::connect(http::client(), address);
  co_await exchange_messages(std::move(peer));
  CHECK(seen == trace{"4001 done"});
  CHECK(server.reported().empty());
}

LOOP_TEST("the same over TLS") {
  const test::certificate own("server", "IP:127.0.0.1");
  auto listener = test::listen_on_loopback();
  rondo::job<> server = rondo::spawn([&] {
    return rondo::https::serve(listener, rondo::tls::server_context(own.identity()),
                               websocket::route(echo));
  });
  const std::string pem = own.pem();
  const rondo::https::client client{rondo::tls::client_context({.ca_pem = pem})};
  const std::string address = "WSS://" + listener.local_address().to_string();
  websocket::connection peer = co_await websocket::connect(client, address);
  const rondo::time_point began = rondo::now();
  co_await exchange_messages(std::move(peer));
  listener.close();
  co_await server;
  CHECK(rondo::now() - began < websocket::options().close_timeout.length());
}

LOOP_TEST("the client talks to Node's ws") {
  const std::filesystem::path script =
      std::filesystem::path(__FILE__).parent_path() / "../examples/ws_peer.js";
  // That is where Debian's node-ws is.
  const rondo::command command =
      rondo::command("env", "NODE_PATH=/usr/share/nodejs", "node", script.native(), "serve")
          .output(rondo::redirect::pipe());
  rondo::child_process node = co_await command.spawn();
  const std::string port = co_await test::read_through(node.output, "\n");
  const std::string address = "ws://127.0.0.1:" + std::to_string(std::stoi(port));
  websocket::connection peer = co_await websocket::connect(http::client(), address);
  co_await exchange_messages(std::move(peer));
  const rondo::exit_status status = co_await node.wait();
  CHECK(status.success());
}

VIRTUAL_TEST("a handshake is refused with its cause, and another origin unless it is allowed") {
  const http::test_client client(
      websocket::route({.origins = "HTTPS://Friend.example:443/"}, echo));
  const auto without = [](const std::string& name) {
    std::string fields = upgrade_fields;
    return fields.replace(fields.find(name), name.size(), "X");
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {upgrade_fields, "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo="},
      {upgrade_fields + "Origin: http://TEST\r\n", "101"},
      {upgrade_fields + "Origin: https://friend.example\r\n", "101"},
      {upgrade_fields + "Origin: https://front\r\nX-Forwarded-Host: front\r\n", "101"},
      {upgrade_fields + "Origin: http://friend.example\r\n", "403"},
      {upgrade_fields + "Origin: http://test:81\r\n", "403"},
      {upgrade_fields + "Origin: http://test.evil.example\r\n", "403"},
      {upgrade_fields + "Origin: null\r\n", "origin may not"},
      {"", "426"},
      {without("Sec-WebSocket-Version"), "Sec-WebSocket-Version: 13"},
      {without("Sec-WebSocket-Key"), "400"},
      {without("dGhl"), "malformed Sec-WebSocket-Key"},
  };
  for (const auto& [fields, wanted] : cases) {
    rondo::memory_stream stream = client.connect();
    const std::string head =
        test::request("GET /", fields + "Sec-WebSocket-Extensions: permessage-deflate\r\n");
    co_await test::write_and_shut_down(stream, head);
    const std::string answer = co_await test::read_to_end(stream);
    CHECK_THAT(answer, has(wanted) && !has("deflate"));
  }
  CHECK_THROWS_WITH(websocket::route({.origins = "friend.example"}, echo), has("is not an origin"));
}

VIRTUAL_TEST("the server chooses the best subprotocol that was offered") {
  const auto say = [](websocket::connection& peer) -> task<> {
    co_await peer.send_text(peer.protocol());
  };
  const http::test_client client(websocket::route({.protocols = "v3, v2,v1"}, say));
  for (const auto& [offer, wanted] : {std::pair{"v1, v2", "v2"}, {"V3", ""}, {"", ""}}) {
    websocket::connection peer = co_await websocket::connect(client, "/", {.protocols = offer});
    const std::string said = co_await next_text(peer);
    CHECK(said == wanted);
    CHECK(peer.protocol() == wanted);
  }
}

VIRTUAL_TEST("a client refuses a wrong answer to its handshake") {
  const auto answer = [](http::request& asked) {
    if (asked.path() == "/refused") return http::response::standard(401);
    const std::string right =
        websocket::internal::accept_value(*asked.headers().get("Sec-WebSocket-Key"));
    return http::response::upgrade("websocket", [](http::tunnel&) -> task<> { co_return; })
        .with("Sec-WebSocket-Accept", right)
        .with(asked.path().substr(1), "x");
  };
  const http::test_client client(answer);
  for (const auto& [path, wanted] : {std::pair{"/refused", "answered 401"},
                                     {"/Sec-WebSocket-Accept", "a wrong Sec-WebSocket-Accept"},
                                     {"/Sec-WebSocket-Extensions", "an extension"},
                                     {"/Sec-WebSocket-Protocol", "a subprotocol"}}) {
    const test::outcome ended = co_await outcome_of(websocket::connect(client, path));
    CHECK_THAT(ended.what, has(wanted));
  }
}

VIRTUAL_TEST("frames behind the handshake are answered in order, up to a fault") {
  trace seen;
  const http::test_client client(websocket::route(echo_and_note, &seen));
  rondo::memory_stream stream = client.connect();
  const std::string wire = test::request("GET /", upgrade_fields) + client_frame(op::text, "a") +
                           client_frame(op::ping, "p") + client_frame(op::text, "b") +
                           client_frame(op::text, "\xff") + client_frame(op::text, "c");
  co_await stream.write(wire);
  const std::string answer = co_await test::read_to_end(stream);
  CHECK(answer.substr(answer.find("\r\n\r\n") + 4) ==
        server_frame(op::text, "a") + server_frame(op::pong, "p") + server_frame(op::text, "b") +
            server_frame(op::close, close_payload(1007, "A text message is not UTF-8")));
  CHECK(seen == trace{"1007 A text message is not UTF-8"});
}

VIRTUAL_TEST("a slow reply goes out ahead of the answer to a Close frame or a half-close") {
  const auto slow = [](websocket::connection& peer) -> task<> {
    while (const auto message = co_await peer.receive()) {
      co_await rondo::sleep(20ms);
      co_await peer.send(*message);
    }
  };
  const http::test_client client(websocket::route(slow));
  for (const bool says_close : {true, false}) {
    rondo::memory_stream stream = co_await open_raw(client);
    const std::string wire =
        client_frame(op::text, "a") + (says_close ? client_frame(op::close) : "");
    co_await test::write_and_shut_down(stream, wire);
    const std::string answer = co_await test::read_to_end(stream);
    CHECK(answer == server_frame(op::text, "a") + (says_close ? server_frame(op::close) : ""));
  }
}

VIRTUAL_TEST("pings find a dead peer, and leave a quiet one alone") {
  trace seen;
  const http::test_client client(websocket::route(echo_and_note, &seen));
  websocket::connection quiet =
      co_await websocket::connect(client, "/", {.ping_interval = rondo::forever});
  rondo::memory_stream dead = co_await open_raw(client);
  const rondo::time_point began = rondo::now();
  const std::string heard = co_await test::read_to_end(dead);
  CHECK(heard == server_frame(op::ping));
  CHECK(rondo::now() - began == 40s);
  CHECK(seen == trace{"1006 The peer did not answer a ping"});
  co_await rondo::sleep(1h);
  co_await quiet.send_text("still here");
  const std::string text = co_await next_text(quiet);
  CHECK(text == "still here");
}

VIRTUAL_TEST("a function that never receives still answers pings and a Close frame") {
  trace seen;
  const auto wait = [&seen](websocket::connection& peer) -> task<> {
    co_await peer.closed();
    seen.push_back(ending(peer));
  };
  const http::test_client client(websocket::route({.ping_interval = rondo::forever}, wait));
  websocket::connection peer = co_await websocket::connect(client, "/");
  co_await rondo::sleep(10min);
  const rondo::time_point began = rondo::now();
  co_await peer.close(3000, "bye");
  co_await rondo::sleep(1ms);
  CHECK(rondo::now() - began == 1ms);
  CHECK(seen == trace{"3000 bye"});
}

VIRTUAL_TEST("a peer that is not receiving for long is not taken for dead, and loses nothing") {
  const auto count = [](websocket::connection& peer) -> task<> {
    for (const char* word : {"one", "two", "three"}) co_await peer.send_text(word);
    co_await echo(peer);
  };
  const http::test_client client(websocket::route(count));
  websocket::connection peer = co_await websocket::connect(client, "/");
  co_await rondo::sleep(10min);
  co_await peer.send_text("four");
  for (const char* word : {"one", "two", "three", "four"}) {
    const std::string text = co_await next_text(peer);
    CHECK(text == word);
  }
}

LOOP_TEST("messages that have arrived can be received long after their sender has gone") {
  const auto count = [](websocket::connection& peer) -> task<> {
    for (const char* word : {"one", "two", "three"}) {
      co_await peer.send_text(word);
      co_await rondo::sleep(2ms);
    }
  };
  const test::http_server server(websocket::route({.close_timeout = 5ms}, count));
  const std::string address = server.url();
  websocket::connection peer = co_await websocket::connect(
      http::client(), address,
      {.ping_interval = 20ms, .pong_timeout = 20ms, .close_timeout = 20ms});
  co_await peer.closed();
  for (const char* word : {"one", "two", "three", "closed 1000 "}) {
    const std::string text = co_await next_text(peer);
    CHECK(text == word);
  }
}

VIRTUAL_TEST(
    "only a send to the connection that closed goes unreported, however many fail at once") {
  trace seen;
  const auto talk = [](websocket::connection& peer) -> task<> {
    peer.discard_messages();
    co_await peer.closed();
    if (peer.request().path() == "/own") throw rondo::error(errc::closed, "own");
    co_await rondo::when_all(peer.send_text("a"), peer.send_text("b"));
  };
  const auto flood = [](websocket::connection& peer) -> task<> {
    const std::string large(1 << 20, 'x');
    co_await rondo::when_all(peer.send_text(large), peer.send_text("a"), peer.send_text("b"));
  };
  const auto note = [&seen](const std::exception_ptr& failure) {
    seen.push_back(test::what_of(failure));
  };
  http::router site;
  site.get("/", websocket::route(flood)).otherwise(websocket::route(talk));
  const http::test_client client(site, {.on_error = note});
  for (const char* path : {"/sends", "/own"}) {
    websocket::connection peer = co_await websocket::connect(client, path);
    co_await peer.send_text("stray");
    co_await peer.close();
    CHECK(ending(peer) == "1000 ");
  }
  rondo::memory_stream stream = co_await open_raw(client);
  const std::string goodbye = client_frame(op::close);
  co_await stream.write(goodbye);
  co_await rondo::sleep(1s);
  CHECK(seen == trace{"own: Closed"});
}

VIRTUAL_TEST("a hook can refuse an upgrade") {
  const auto refuse = [](http::request& asked, http::next next) {
    asked.on_response([](http::response& reply) { reply.set_status(403); });
    return next(asked);
  };
  const auto never = [](websocket::connection& /*peer*/) -> task<> {
    FAIL_CHECK("it ran");
    co_return;
  };
  http::router site;
  const http::test_client client(site.use(refuse).get("/", websocket::route(never)));
  const test::outcome ended = co_await outcome_of(websocket::connect(client, "/"));
  CHECK_THAT(ended.what, has("answered 403"));
}

VIRTUAL_TEST("receives that are cancelled lose nothing") {
  const auto drip = [](websocket::connection& peer) -> task<> {
    test::dice dice(3);
    for (int number = 0; number < 300; ++number) {
      const std::string text =
          std::to_string(number) + ' ' + std::string(dice.below(4) * 30'000, 'x');
      co_await peer.send_text(text);
      if (dice.below(2) == 0) co_await rondo::sleep(1ms * dice.below(4));
    }
  };
  const http::test_client client(websocket::route(drip));
  websocket::connection peer = co_await websocket::connect(client, "/");
  int next = 0;
  int cancelled = 0;
  while (peer.status().code == 0) {
    const auto [first, second, timer] =
        co_await rondo::when_any(peer.receive(), peer.receive(), rondo::sleep(1ms));
    for (const auto& each : {first, second})
      if (each && *each) REQUIRE(std::stoi((*each)->data) == next++);
    cancelled += first ? 0 : 1;
  }
  CHECK(next == 300);
  CHECK(cancelled > 10);
  CHECK(ending(peer) == "1000 ");
}

VIRTUAL_TEST(
    "concurrent sends wait for a slow peer and go out whole, and a cancelled one not at all") {
  trace seen;
  const auto flood = [&seen](websocket::connection& peer) -> task<> {
    const std::string large(1 << 20, 'a');
    co_await peer.send_text(large);
    const test::outcome late =
        co_await outcome_of(rondo::with_timeout(1s, peer.send_text("never")));
    seen.push_back(late.code.message());
    const std::string other(300'000, 'b');
    co_await rondo::when_all(peer.send_text(other), peer.send_text("c"), peer.send_text(large));
  };
  const http::test_client client(websocket::route(flood));
  rondo::memory_stream stream = co_await open_raw(client);
  co_await rondo::sleep(5s);
  CHECK(seen == trace{"Timed out"});
  const std::string wire = co_await test::read_to_end(stream);
  const std::string large = server_frame(op::text, std::string(1 << 20, 'a'));
  CHECK((wire == large + server_frame(op::text, std::string(300'000, 'b')) +
                     server_frame(op::text, "c") + large +
                     server_frame(op::close, close_payload(1000))));
}

VIRTUAL_TEST("a peer that only pings and never reads holds few pongs, and is dropped") {
  trace seen;
  const http::test_client client(websocket::route(echo_and_note, &seen), {.max_buffered = 1 << 20});
  rondo::memory_stream stream = co_await open_raw(client);
  std::string pings;
  while (pings.size() < 60'000) pings += client_frame(op::ping, std::string(100, 'p'));
  const rondo::time_point began = rondo::now();
  while (seen.empty()) {
    static_cast<void>(co_await rondo::as_result(stream.write(pings)));
    co_await rondo::sleep(1s);
  }
  CHECK(seen == trace{"1006 The peer did not read in time"});
  CHECK(rondo::now() - began < 65s);
}

VIRTUAL_TEST("a burst of pings is answered in full, a few hundred to a turn") {
  const http::test_client client(websocket::route(echo));
  rondo::memory_stream stream = co_await open_raw(client);
  std::string pings;
  std::string pongs;
  for (int number = 0; number < 3000; ++number) {
    pings += client_frame(op::ping, std::to_string(number));
    pongs += server_frame(op::pong, std::to_string(number));
  }
  co_await stream.write(pings);
  std::string heard;
  int turns = 0;
  for (; heard.size() < pongs.size(); ++turns) {
    const rondo::buffer more = co_await rondo::receive(stream);
    heard += more.view();
  }
  CHECK((heard == pongs));
  CHECK(turns >= 10);
}

VIRTUAL_TEST("an unfinished message may take any time, unless the server is short of memory") {
  for (const std::size_t size : {400'000U, 600'000U}) {
    trace seen;
    const http::test_client client(websocket::route(echo_and_note, &seen),
                                   {.max_buffered = 1 << 20});
    rondo::memory_stream stream = co_await open_raw(client);
    const std::string start = client_frame(op::first_binary, std::string(size, 'x'));
    const std::string drip = client_frame(op::middle, "x");
    co_await stream.write(start);
    for (int count = 0; count < 20 && seen.empty(); ++count) {
      co_await stream.write(drip);
      co_await rondo::sleep(7s);
    }
    CHECK(seen == (size < 500'000 ? trace{} : trace{"1013 The server holds too much in memory"}));
    co_await stream.shutdown();
    co_await rondo::sleep(10s);
  }
}

VIRTUAL_TEST("sends that wait count against the budget, and what cannot be held is freed at once") {
  trace seen;
  const auto flood = [&seen](websocket::connection& peer) -> task<> {
    const std::string large(400'000, 'x');
    co_await peer.send_text(large);
    co_await rondo::immediate();
    static_cast<void>(co_await rondo::as_result(peer.send_text(large)));
    co_await peer.closed();
    seen.push_back(ending(peer));
  };
  http::test_client client(websocket::route(flood), {.max_buffered = 1 << 20});
  const rondo::memory_stream first = co_await open_raw(client);
  co_await rondo::sleep(1ms);
  const rondo::memory_stream second = co_await open_raw(client);
  co_await rondo::sleep(1ms);
  CHECK(seen == trace{"1013 The server holds too much in memory"});
  // A drain does not wait long for the one that is left, though it is stuck too.
  client.drain();
  co_await rondo::sleep(6s);
  CHECK(seen.back() == "1006 The peer did not read in time");
}

VIRTUAL_TEST("a message over the limit gets 1009, and one over the server's budget 1013") {
  const http::test_client client(websocket::route(echo), {.max_buffered = 1 << 20});
  rondo::memory_stream huge = co_await open_raw(client);
  const std::string announced = test::frame_header(op::binary, (16 << 20) + 1, true);
  co_await huge.write(announced);
  const std::string refusal = co_await test::read_to_end(huge);
  CHECK(refusal == server_frame(op::close, close_payload(1009, "The message is too large")));

  const std::string part = client_frame(op::first_binary, std::string(600'000, 'x'));
  rondo::memory_stream first = co_await open_raw(client);
  rondo::memory_stream second = co_await open_raw(client);
  co_await first.write(part);
  co_await second.write(part);
  const std::string shed = co_await test::read_to_end(second);
  CHECK(shed ==
        server_frame(op::close, close_payload(1013, "The server holds too much in memory")));
  const std::string rest = client_frame(op::last) + client_frame(op::close);
  co_await first.write(rest);
  const std::string echoed = co_await test::read_to_end(first);
  CHECK(echoed.size() == 600'012);
}

VIRTUAL_TEST("a drain closes with 1001, and does not wait long for a peer that ignores it") {
  trace seen;
  rondo::memory_listener listener;
  const http::handler upgrade = websocket::route(echo_and_note, &seen);
  rondo::job<> server = rondo::spawn([&] { return http::serve(listener, upgrade); });
  websocket::connection peer =
      co_await websocket::connect(http::client({}, listener.connector()), "ws://test/");
  rondo::memory_stream deaf = listener.connect();
  const std::string head = test::request("GET /", upgrade_fields);
  co_await deaf.write(head);
  co_await rondo::sleep(1s);
  listener.close();
  const rondo::time_point began = rondo::now();
  const std::string text = co_await next_text(peer);
  CHECK(text == "closed 1001 The server is shutting down");
  co_await server;
  CHECK(rondo::now() - began == 5s);
  CHECK(seen == trace{"1001 The server is shutting down", "1006 The peer did not close in time"});
}

VIRTUAL_TEST("a function that throws is reported with its request, and the peer gets 1011") {
  trace seen;
  const auto fail = [](websocket::connection& peer) -> task<> {
    if (peer.request().path() == "/late") {
      co_await peer.closed();
      co_await peer.send_text("too late");
    }
    co_await peer.send_text("\xff");
  };
  const auto note = [&seen](const std::exception_ptr& failure, const http::request* asked) {
    seen.push_back(std::string(asked->path()) + ' ' + test::what_of(failure));
  };
  const http::test_client client(websocket::route(fail), {.on_error = note});
  websocket::connection late = co_await websocket::connect(client, "/late");
  co_await late.close();
  websocket::connection peer = co_await websocket::connect(client, "/bad");
  const std::string text = co_await next_text(peer);
  CHECK(text == "closed 1011 ");
  REQUIRE(seen.size() == 1);
  CHECK_THAT(seen[0], has("/bad send a WebSocket text that is not UTF-8"));
}

VIRTUAL_TEST("closing checks its code, cuts its reason between characters, and ends sends") {
  const http::test_client client(websocket::route(echo));
  websocket::connection peer = co_await websocket::connect(client, "/");
  CHECK_THROWS_WITH(peer.close(1006), has("1006 is not a close code"));
  std::string reason;
  while (reason.size() < 200) reason += "é";
  co_await peer.send_text("dropped, since nobody waits for its echo");
  co_await peer.close(4000, reason);
  CHECK(ending(peer) == "4000 " + reason.substr(0, 122));
  const test::outcome refused = co_await outcome_of(peer.send_text("x"));
  CHECK(refused.code == errc::closed);
}

LOOP_TEST(
    "destroying a connection still sends all that was queued, and cancelling a server ends its "
    "own") {
  std::size_t total = 0;
  rondo::event ended;
  const auto count = [&](websocket::connection& peer) -> task<> {
    while (const auto message = co_await peer.receive()) total += message->data.size();
    CHECK(ending(peer) == "1000 ");
    ended.set();
  };
  test::http_server server(websocket::route(count));
  const std::string address = server.url();
  {
    websocket::connection peer = co_await websocket::connect(http::client(), address);
    const std::string large = test::noise(8 << 20);
    co_await peer.send_binary(large);
  }
  co_await ended;
  CHECK(total == 8 << 20);
  websocket::connection peer = co_await websocket::connect(http::client(), address);
  server.job.cancel();
  const std::string text = co_await next_text(peer);
  CHECK_THAT(text, has("closed 1006"));
}

VIRTUAL_TEST(
    "the function sees the request's parameters and values, and the middleware's task-locals") {
  static rondo::task_local<int> trace_id;
  const auto identify = [](http::request& asked, http::next next) -> task<http::response> {
    asked.set(asked.headers().get("Cookie")->substr(5));
    co_return co_await trace_id.scope(7, next, std::ref(asked));
  };
  const auto greet = [](websocket::connection& peer) -> task<> {
    const http::request& asked = peer.request();
    const std::string text = std::string(*asked.get<std::string_view>()) + ' ' +
                             asked.param("team") + ' ' + asked.param("room") + ' ' +
                             asked.query("q").value() + ' ' + std::to_string(*trace_id.get());
    co_await peer.send_text(text);
  };
  http::router rooms;
  rooms.get("/:room", websocket::route(greet));
  http::router site;
  site.use(identify).mount("/teams/:team", rooms);
  const http::test_client client(site);
  auto asked =
      http::client_request("GET", client.url("/teams/a/b%20c?q=1")).with("Cookie", "user=ann");
  websocket::connection peer = co_await websocket::connect(client, std::move(asked));
  const std::string text = co_await next_text(peer);
  CHECK(text == "ann a b c 1 7");
}

VIRTUAL_TEST("a subscriber gets what topics and its own task sent in order, in one write") {
  websocket::topic first;
  websocket::topic second;
  const auto mix = [&](websocket::connection& peer) -> task<> {
    std::vector<websocket::subscription> memberships;
    co_await peer.receive();
    first.publish_text("too early");
    memberships.push_back(first.subscribe(peer));
    memberships.push_back(second.subscribe(peer));
    CHECK(first.publish_text("a") == 1);
    co_await rondo::next_tick();
    second.publish_binary("b");
    co_await peer.send_text("c");
    CHECK(first.publish_text("not for the sender", &peer) == 0);
    first.publish_text("d");
    memberships.clear();
    first.publish_text("too late");
    co_await peer.closed();
  };
  const http::test_client client(websocket::route(mix));
  rondo::memory_stream stream = co_await open_raw(client);
  const std::string go = client_frame(op::text);
  co_await stream.write(go);
  const rondo::buffer all = co_await rondo::receive(stream);
  CHECK(all.view() == server_frame(op::text, "a") + server_frame(op::binary, "b") +
                          server_frame(op::text, "c") + server_frame(op::text, "d"));
  CHECK(first.empty());
  CHECK_THROWS_WITH(first.publish_text("\xc0"), has("not UTF-8"));
  const auto from_afar = [&first] { first.publish_text("x"); };
  const test::outcome refused = co_await outcome_of(rondo::blocking(from_afar));
  CHECK_THAT(refused.what, has("belongs to the thread"));
}

VIRTUAL_TEST("whatever is mixed into a burst, each subscriber gets exactly what it was owed") {
  constexpr std::size_t count = 4;
  std::array<websocket::connection*, count> peers{};
  const auto enrol = [&peers](websocket::connection& peer) -> task<> {
    peers.at(std::stoul(*peer.request().query("n"))) = &peer;
    co_await peer.closed();
  };
  const http::test_client client(websocket::route(enrol));
  std::vector<websocket::connection> readers;
  for (std::size_t each = 0; each < count; ++each) {
    const std::string path = "/?n=" + std::to_string(each);
    readers.push_back(co_await websocket::connect(client, path));
  }
  co_await rondo::sleep(1ms);
  std::array<websocket::topic, 2> topics;
  std::array<std::array<std::optional<websocket::subscription>, count>, 2> members;
  std::array<trace, count> owed;
  test::dice dice(5);
  for (int step = 0; step < 3000; ++step) {
    const std::string text =
        std::to_string(step) + std::string(dice.below(20) == 0 ? 30'000 : 0, 'x');
    const std::size_t which = dice.below(8) == 0 ? 1 : 0;
    const std::size_t who = dice.below(count);
    const std::size_t action = dice.below(40);
    std::optional<websocket::subscription>& member = members[which][who];
    if (action < 4) {
      member ? member.reset()
             : static_cast<void>(member.emplace(topics[which].subscribe(*peers[who])));
    } else if (action < 6) {
      owed[who].push_back(text);
      co_await peers[who]->send_text(text);
    } else {
      std::size_t audience = 0;
      for (std::size_t each = 0; each < count; ++each) {
        if (!members[which][each] || (action < 10 && each == who)) continue;
        owed[each].push_back(text);
        ++audience;
      }
      REQUIRE(topics[which].publish_text(text, action < 10 ? peers[who] : nullptr) == audience);
    }
    // A direct send would wait for these.
    if (text.size() < 100 && dice.below(30) > 0) continue;
    for (std::size_t each = 0; each < count; ++each) {
      for (const std::string& wanted : std::exchange(owed[each], {})) {
        const std::string heard = co_await next_text(readers[each]);
        REQUIRE((heard == wanted));
      }
    }
  }
}

VIRTUAL_TEST("a subscriber that falls behind is closed, after whole frames, and holds nobody up") {
  for (const bool by_budget : {false, true}) {
    websocket::topic room;
    trace seen;
    const websocket::options limits{.max_backlog = by_budget ? SIZE_MAX : 1 << 20};
    const http::test_client client(websocket::route(limits, listen_to, std::ref(room), &seen),
                                   {.max_buffered = by_budget ? 1 << 20 : SIZE_MAX});
    rondo::memory_stream stalled = co_await open_raw(client);
    websocket::connection reader = co_await websocket::connect(client, "/");
    websocket::connection speaker = co_await websocket::connect(client, "/");
    const std::string text(50'000, 'x');
    const rondo::time_point began = rondo::now();
    for (int number = 0; number < 60; ++number) {
      co_await speaker.send_text(text);
      const std::string heard = co_await next_text(reader);
      REQUIRE(heard == text);
    }
    CHECK(rondo::now() == began);
    const int code = by_budget ? 1013 : 1008;
    const std::string cause =
        by_budget ? "The server holds too much in memory" : "Too far behind in reading";
    CHECK(seen == trace{std::to_string(code) + ' ' + cause});
    const std::string wire = co_await test::read_to_end(stalled);
    CHECK((wire == server_frame(op::text, text) + server_frame(op::text, text) +
                       server_frame(op::close, close_payload(code, cause))));
    co_await rondo::when_all(reader.close(), speaker.close());
    co_await rondo::sleep(10s);
  }
}

VIRTUAL_TEST("a client's connection can subscribe too") {
  const http::test_client client(websocket::route(echo));
  websocket::connection peer = co_await websocket::connect(client, "/");
  websocket::topic upstreams;
  const websocket::subscription membership = upstreams.subscribe(peer);
  upstreams.publish_text("masked");
  const std::string text = co_await next_text(peer);
  CHECK(text == "masked");
}
