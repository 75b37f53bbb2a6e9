#include <array>
#include <fstream>
#include <rondo/fs.hpp>
#include <rondo/io.hpp>
#include <set>
#include <stdexcept>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/http.hpp"
#include "support/seccomp.hpp"
#include "support/timing.hpp"

using http::response;
using rondo::tcp_stream;
using test::ask;
using test::ok;
using test::outcome_of;
using test::read_through;
using test::request;

namespace {

/// A stream that only the concept describes, and that counts its writes.
struct counting_stream {
  auto read(rondo::mutable_bytes into) { return socket.read(into); }
  auto write(rondo::const_bytes bytes) {
    ++*writes;
    return socket.write(bytes);
  }
  auto shutdown() { return socket.shutdown(); }

  tcp_stream socket;
  int* writes;
};

const std::string chunked = "Transfer-Encoding: chunked\r\n";
const std::string closing = "Connection: close\r\n";

task<response> nap(http::request& asked) {
  co_await rondo::sleep(std::chrono::seconds(std::stoi(asked.param("seconds"))));
  co_return response::text("rested");
}

task<> mirror(http::body_writer& body, http::request* asked) {
  co_await rondo::copy(asked->body(), body);
  body.trailers() = http::headers(asked->body().trailers());
}

task<> say(http::body_writer& body, std::string text) { co_await body.write(text); }

task<> say_and_fail(http::body_writer& body) {
  co_await body.write("so far");
  co_await test::fail_after(1s, "producer failed");
}

task<> tick(http::body_writer& body) {
  while (true) {
    co_await body.write("tick");
    co_await rondo::sleep(1s);
  }
}

task<> flood(http::body_writer& body) {
  const std::string block(1 << 20, 'x');
  while (true) co_await body.write(block);
}

task<> reflect(http::tunnel& peer) { co_await rondo::copy(peer, peer); }

http::router site() {
  using http::request;
  http::router table;
  table.get("/a", test::say_path)
      .get("/nap/:seconds", nap)
      .post("/echo", test::echo_body)
      .post("/mirror", [](request& asked) { return response::stream(mirror, &asked); })
      .get("/tick", [](request&) { return response::stream(tick); })
      .get("/flood", [](request&) { return response::stream(flood); })
      .get("/broken", [](request&) { return response::stream(say_and_fail); })
      .get("/upgrade", [](request&) { return response::upgrade("echo", reflect); })
      .get("/throw", [](request&) -> response { throw std::runtime_error("handler failed"); })
      .get("/teapot",
           [](request&) -> response { throw http::status_error(418, "Short and stout"); })
      .get("/status/:code",
           [](request& asked) { return response::text("abc", std::stoi(asked.param("code"))); })
      .get("/sized/:text",
           [](request& asked) {
             return response::stream(say, asked.param("text")).with("Content-Length", "3");
           })
      .get("/header",
           [](request& asked) {
             return response().with(*asked.query("name"), *asked.query("value"));
           })
      .get("/go", [](request& asked) { return response::redirect(*asked.query("to")); });
  return table;
}

struct ending {
  std::string received;
  std::int64_t seconds = 0;
};

task<ending> await_close(tcp_stream& client) {
  const rondo::time_point began = rondo::now();
  ending seen;
  seen.received = test::plain(co_await test::read_to_end(client));
  seen.seconds = (rondo::now() - began) / 1s;
  co_return seen;
}

task<> dribble(tcp_stream& client, std::string piece) {
  for (bool open = true; open; open = (co_await rondo::as_result(client.write(piece))).has_value())
    co_await rondo::sleep(700ms);
}

/// Sends `first`, and then `piece` again and again, until the server closes.
task<ending> outlast(const test::http_server& server, std::string first, std::string piece = "") {
  tcp_stream client = co_await server.connect();
  co_await client.write(first);
  auto ended = co_await rondo::when_any(await_close(client), dribble(client, piece));
  co_return std::get<0>(ended).value();
}

/// False on such file systems as tmpfs and overlayfs.
bool reads_in_place(const std::filesystem::path& file) {
  struct statfs about{};
  ::statfs(file.c_str(), &about);
  const std::set<long> local{0xef53, 0x5846'5342, 0x9123'683e, 0xf2f5'2010};
  return local.contains(about.f_type);
}

}  // namespace

LOOP_TEST("the router picks by method and path, and decodes parameters") {
  http::router table;
  table
      .get(
          "/users/:id/files/*rest",
          [](http::request& asked, const std::string& glue) {
            return response::text(asked.param("id") + glue + asked.param("rest") + glue +
                                  asked.query("q").value_or("none"));
          },
          "|")
      .put("/users/:id", test::say_path)
      .patch("/notes", test::say_path)
      .del("/notes", test::say_path)
      .get("/users/:id", [](http::request& asked) { return response::text(asked.param("name")); });
  CHECK_THROWS_WITH(table.get("users", test::say_path), has("does not begin with /"));
  CHECK_THROWS_WITH(table.get("/*a/b", test::say_path), has("before its last segment"));
  const test::http_server server(table);
  const std::vector<std::pair<std::string, std::string>> cases{
      {"GET /%75sers/a%2Fb/files/c/d+e?x&q=1+%26", ok("a/b|c/d+e|1 &")},
      {"GET /users/7/files/", ok("7||none")},
      {"PUT /users/7", ok("/users/7")},
      {"POST /users/7", "405 Method Not Allowed\r\nAllow: GET, HEAD, PUT\r\n"},
      {"DELETE /notes", ok("/notes")},
      {"GET /notes", "405 Method Not Allowed\r\nAllow: DELETE, PATCH\r\n"},
      {"GET /users/", "404"},
      {"GET /users%2F7", "404"},
      {"PUT /users/7/", "404"},
      {"OPTIONS *", ok("")},
      {"GET /users/7", "500"}};
  for (const auto& each : cases) {
    const std::string answer = co_await ask(server, request(each.first));
    CHECK_THAT(answer, has(each.second));
  }
  CHECK(server.reported() ==
        test::trace{"rondo: the route \"/users/:id\" has no parameter \"name\""});
}

VIRTUAL_TEST("over any stream, the replies to pipelined requests go out in one write") {
  auto pair = co_await test::connect_pair();
  int writes = 0;
  std::string wire;
  std::string expected;
  for (int count = 0; count < 16; ++count) {
    wire += request("GET /" + std::to_string(count));
    expected += ok('/' + std::to_string(count));
  }
  co_await test::write_and_shut_down(pair.client, wire);
  counting_stream peer{std::move(pair.server), &writes};
  co_await http::serve_connection(std::move(peer), {}, test::say_path);
  const std::string answers = co_await test::read_to_end(pair.client);
  CHECK(test::plain(answers) == expected);
  CHECK(writes == 1);
}

VIRTUAL_TEST("what is ready is not held back behind a handler or a producer that waits") {
  const test::http_server server(site());
  tcp_stream client = co_await server.connect();
  const rondo::time_point began = rondo::now();
  co_await client.write(request("GET /a") + request("GET /nap/5") + request("GET /nap/9") +
                        request("GET /tick"));
  for (const auto& [last, seconds] :
       {std::pair("/a", 0), std::pair("rested", 5), std::pair("tick\r\n", 14)}) {
    const std::string received = co_await read_through(client, last);
    CHECK(received.ends_with(last));
    CHECK((rondo::now() - began) / 1s == seconds);
  }
}

LOOP_TEST("HEAD, 204, 205 and 304 have no body, whatever the handler gives") {
  const test::http_server server(site());
  const std::string answers = co_await ask(
      server, request("HEAD /a") + request("HEAD /flood") + request("GET /status/204") +
                  request("GET /status/205") + request("GET /status/304") + request("GET /a"));
  CHECK(answers == "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nHTTP/1.1 200 OK\r\n" + chunked +
                       "\r\nHTTP/1.1 204 No Content\r\n\r\n"
                       "HTTP/1.1 205 Reset Content\r\nContent-Length: 0\r\n\r\n"
                       "HTTP/1.1 304 Not Modified\r\n\r\n" +
                       ok("/a"));
}

LOOP_TEST("a handler that throws gives a 500 and is reported, and the connection goes on") {
  const test::http_server server(site());
  const std::string answers =
      co_await ask(server, request("GET /throw") + request("GET /teapot") + request("GET /a"));
  CHECK(answers ==
        "HTTP/1.1 500 Internal Server Error\r\nContent-Length: 22\r\n\r\nInternal Server Error\n"
        "HTTP/1.1 418 \r\nContent-Length: 16\r\n\r\nShort and stout\n" +
            ok("/a"));
  CHECK(server.reported() == test::trace{"handler failed"});
  CHECK(server.stats().failures == 1);
}

LOOP_TEST("what on_error throws ends the server") {
  auto listener = test::listen_on_loopback();
  tcp_stream client = co_await tcp_stream::connect(listener.local_address());
  co_await client.write(request("GET /throw"));
  http::server_options options;
  options.on_error = [](const std::exception_ptr& failure) {
    throw std::runtime_error("after " + test::what_of(failure));
  };
  const auto ended = co_await outcome_of(http::serve(listener, options, site()));
  CHECK(ended.what == "after handler failed");
}

LOOP_TEST("a handler cannot split a response or break its framing") {
  const test::http_server server(site());
  const std::vector<std::pair<std::string, std::string>> cases{
      {"/header?name=A&value=b%0d%0aC:d", "HTTP/1.1 500"},
      {"/header?name=Content-Length&value=5", "HTTP/1.1 500"},
      {"/status/99", "HTTP/1.1 500"},
      {"/header?name=Transfer-Encoding&value=chunked", ok("")},
      {"/header?name=connection&value=Close", ok("", closing)},
      {"/go?to=/b%0d%0aC:%20d", "HTTP/1.1 302 Found\r\nLocation: /b%0D%0AC:%20d\r\n"}};
  for (const auto& each : cases) {
    const std::string answer = co_await ask(server, request("GET " + each.first));
    CHECK(answer.substr(0, each.second.size()) == each.second);
  }
  const std::string head = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n";
  std::string answers = co_await ask(
      server, request("GET /sized/abc") + request("GET /sized/ab") + request("GET /a"));
  CHECK(answers == head + "abc" + head + "ab");
  answers = co_await ask(server, request("GET /sized/abcd") + request("GET /a"));
  CHECK(answers == head);
  CHECK(server.reported().size() == 5);
}

VIRTUAL_TEST("a body whose producer throws is seen to break off") {
  const test::http_server server(site());
  const std::string answer = co_await ask(server, request("GET /broken") + request("GET /a"));
  CHECK(answer.ends_with("\r\n\r\n6\r\nso far\r\n"));
  const auto old_client = co_await outcome_of(ask(server, "GET /broken HTTP/1.0\r\n\r\n"));
  CHECK(old_client.code == std::errc::connection_reset);
  CHECK(server.reported() == test::trace(2, "producer failed"));
}

LOOP_TEST("bodies stream both ways at once, with trailers") {
  const test::http_server server(site());
  tcp_stream client = co_await server.connect();
  co_await client.write(request("POST /mirror", chunked + "Expect: 100-continue\r\n"));
  std::string received = co_await read_through(client, "chunked\r\n\r\n");
  CHECK(received == "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n" + chunked + "\r\n");
  co_await client.write("3\r\nabc\r\n");
  received = co_await read_through(client, "abc\r\n");
  co_await client.write("0\r\nSum: 1\r\n\r\n" + request("GET /a"));
  received += co_await read_through(client, "/a");
  CHECK(received == "3\r\nabc\r\n0\r\nSum: 1\r\n\r\n" + ok("/a"));
}

LOOP_TEST("a body that is not wanted is not invited") {
  const test::http_server server(site(), {.max_body = 4});
  for (const char* line : {"POST /echo", "POST /nowhere"}) {
    const ending seen =
        co_await outlast(server, request(line, "Content-Length: 5\r\nExpect: 100-continue\r\n"));
    CHECK(seen.received.starts_with("HTTP/1.1 4"));
    CHECK_THAT(seen.received, has(closing));
  }
  const std::string answers =
      co_await ask(server, request("POST /echo", chunked) + "4\r\nabcd\r\n0\r\n\r\n" +
                               request("POST /echo", chunked) + "4\r\nabcd\r\n1\r\ne\r\n0\r\n\r\n");
  CHECK(answers.starts_with(ok("abcd") + "HTTP/1.1 413"));
  CHECK(server.reported().empty());
}

LOOP_TEST("a 413 reaches a client that sends 10 MiB first, and none of that is a request") {
  int calls = 0;
  const test::http_server server([&calls](http::request&) {
    ++calls;
    return response(413);
  });
  std::string body;
  while (body.size() < 10 << 20) body += request("GET /smuggled");
  const std::string answer = co_await ask(
      server, request("POST /", "Content-Length: " + std::to_string(body.size()) + "\r\n") + body);
  CHECK(answer == "HTTP/1.1 413 Content Too Large\r\n" + closing + "Content-Length: 0\r\n\r\n");
  CHECK(calls == 1);
}

VIRTUAL_TEST("a short unread body that comes late is skipped") {
  const test::http_server server(test::say_path);
  tcp_stream client = co_await server.connect();
  co_await client.write(request("POST /one", "Content-Length: 4\r\n"));
  std::string received = co_await read_through(client, "/one");
  co_await client.write("GET " + request("GET /two"));
  received += co_await read_through(client, "/two");
  CHECK(received == ok("/one") + ok("/two"));
}

LOOP_TEST("reads of a body with tiny deadlines lose nothing, and the head stays valid") {
  const auto gather = [](http::request& asked) -> task<response> {
    std::string all;
    std::array<char, 5000> piece{};
    while (!asked.body().ended()) {
      const auto got = co_await rondo::when_any(asked.body().read(piece), asked.disconnected(),
                                                rondo::immediate());
      all.append(piece.data(), std::get<0>(got).value_or(0));
    }
    co_return response::text(all.append(asked.path()));
  };
  const test::http_server server(gather);
  const std::string body = test::noise(1 << 20);
  tcp_stream client = co_await server.connect();
  co_await client.write(request("POST /end", "Content-Length: 1048576\r\n"));
  test::dice sizes(3);
  for (std::string_view rest = body; !rest.empty();) {
    rest.remove_prefix(co_await client.write_some(rest.substr(0, 1 + sizes.below(9000))));
    for (std::size_t turns = sizes.below(4); turns > 0; --turns) co_await rondo::immediate();
  }
  const bool same = co_await read_through(client, "/end") == ok(body + "/end");
  CHECK(same);
}

LOOP_TEST("concurrent writes to a body go out whole, and one that is cut short ends it") {
  test::outcome later;
  const auto produce = [&later](http::body_writer& body) -> task<> {
    const std::string first = test::noise(200'000, 1);
    const std::string second = test::noise(200'000, 2);
    co_await rondo::when_all(body.write(first), body.write(second));
    co_await rondo::when_any(body.write(first), rondo::next_tick());
    later = co_await outcome_of(body.write("more"));
  };
  const test::http_server server(
      [&](http::request&) { return response::stream(produce).with("Content-Length", "900000"); });
  const std::string answer = co_await ask(server, request("GET /"));
  const bool in_order =
      answer.find(test::noise(200'000, 1) + test::noise(200'000, 2)) != std::string::npos;
  CHECK(in_order);
  CHECK(later.code == errc::torn_write);
}

LOOP_TEST("part of a file can be one chunk among others") {
  const test::scratch_folder folder;
  const std::string bytes = test::noise(600'000);
  co_await rondo::fs::write_file(folder / "file", bytes);
  const auto produce = [&folder](http::body_writer& body) -> task<> {
    rondo::fs::file source = co_await rondo::fs::open(folder / "file");
    co_await body.write("<");
    co_await body.send_file(source, 7, 0x90000);
    co_await body.write(">");
  };
  const test::http_server server([&](http::request&) { return response::stream(produce); });
  const std::string answer = co_await ask(server, request("GET /"));
  const bool same = answer.ends_with("\r\n1\r\n<\r\n90000\r\n" + bytes.substr(7, 0x90000) +
                                     "\r\n1\r\n>\r\n0\r\n\r\n");
  CHECK(same);
}

LOOP_TEST("static files can be a whole site, on a Unix socket") {
  const test::scratch_folder folder;
  co_await rondo::fs::write_file(folder / ".start", "home");
  auto listener = rondo::unix_listener::bind(folder / "socket");
  const http::static_files files(folder.path(), {.index = ".start", .hidden_files = true});
  auto serving = rondo::spawn([&] { return http::serve(listener, files); });
  rondo::unix_stream client = co_await rondo::unix_stream::connect(folder / "socket");
  const std::string wire = request("GET /") + request("GET /socket") + request("GET /.start");
  co_await test::write_and_shut_down(client, wire);
  const std::string answers = co_await test::read_to_end(client);
  CHECK_THAT(answers, has("\r\n\r\nhomeHTTP/1.1 404"));
  CHECK(answers.ends_with("\r\n\r\nhome"));
  listener.close();
  co_await serving;
}

LOOP_TEST("Upgrade and CONNECT hand the connection over, with the bytes that came early") {
  http::router table = site();
  const test::http_server server(
      table.otherwise([](http::request&) { return response::connect(reflect); }));
  const std::string offer = "Connection: keep-alive, Upgrade\r\nUpgrade: other, Echo\r\n";
  std::string answer = co_await ask(server, request("GET /upgrade", offer) + request("GET /a"));
  CHECK(answer ==
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\nConnection: Upgrade\r\n\r\n" +
            request("GET /a"));
  answer = co_await ask(server, request("CONNECT test:1") + "early");
  CHECK(answer == "HTTP/1.1 200 OK\r\n\r\nearly");
  answer = co_await ask(server, request("GET /upgrade"));
  CHECK(answer.starts_with("HTTP/1.1 426 Upgrade Required\r\nUpgrade: echo\r\n"));
  answer = co_await ask(server, request("GET /elsewhere"));
  CHECK(answer.starts_with("HTTP/1.1 500"));
}

VIRTUAL_TEST("a handler learns that its client has gone") {
  std::vector<std::int64_t> waited;
  const auto watch = [&waited](http::request& asked) -> task<response> {
    const rondo::time_point began = rondo::now();
    CHECK(asked.peer_address() == asked.connection<tcp_stream>()->peer_address());
    co_await rondo::when_any(asked.disconnected(), rondo::sleep(10s));
    waited.push_back((rondo::now() - began) / 1s);
    co_return response::text(asked.path());
  };
  const test::http_server server(watch);
  tcp_stream client = co_await server.connect();
  co_await client.write(request("GET /stays"));
  co_await rondo::sleep(1s);
  co_await client.write(request("GET /leaves"));
  const std::string answer = co_await read_through(client, "/stays");
  co_await rondo::sleep(3s);
  client.reset();
  co_await rondo::sleep(20s);
  CHECK(answer == ok("/stays"));
  CHECK(waited == std::vector<std::int64_t>{10, 3});
  CHECK((server.reported().empty() && server.stats().active == 0));
}

VIRTUAL_TEST("silent, idle, stalled and dribbling clients are each closed by a default limit") {
  const test::http_server server(site());
  const std::string upload = request("POST /echo", "Content-Length: 9999\r\n");
  struct row {
    std::string first, piece, answer;
    std::int64_t seconds;
  };
  const std::vector<row> rows{
      {"", "", "", 30},
      {"\r\n", "\r\n", "", 30},
      {request("GET /a"), "", "HTTP/1.1 200", 75},
      {"GET /a HTTP/1.1\r\nA: ", "a", "HTTP/1.1 408", 30},
      {upload, "", "HTTP/1.1 408", 30},
      {upload, "a", "HTTP/1.1 408", 30},
      {request("POST /echo", chunked) + "1;", std::string(50, 'a'), "HTTP/1.1 408", 30},
      {request("POST /nowhere", "Content-Length: 9999\r\n"), "a", "HTTP/1.1 404", 30},
      {request("POST /echo", "Content-Length: 30000\r\n" + closing), std::string(300, 'a'),
       "HTTP/1.1 200", 70}};
  for (const row& each : rows) {
    const ending seen = co_await outlast(server, each.first, each.piece);
    INFO(each.first);
    CHECK(seen.received.substr(0, 12) == each.answer);
    CHECK(seen.seconds == each.seconds);
  }
  CHECK(server.reported().empty());
}

VIRTUAL_TEST("clients that never read, or never stop sending, are closed too") {
  const test::http_server server(site());
  tcp_stream deaf = co_await server.connect();
  co_await deaf.write(request("GET /flood"));
  tcp_stream refused = co_await server.connect();
  const rondo::time_point began = rondo::now();
  co_await dribble(refused, "nonsense\r\n");
  CHECK((rondo::now() - began) / 1s < 14);
  CHECK(server.stats().active == 1);
  co_await rondo::sleep(3min);
  CHECK((server.stats().active == 0 && server.stats().disconnects == 1));
  CHECK(server.reported().empty());
}

VIRTUAL_TEST("a drain finishes what has begun, closes the idle, and leaves the rest to a cancel") {
  test::http_server server(site());
  std::array<tcp_stream, 5> clients;
  for (tcp_stream& each : clients) each = co_await server.connect();
  const auto client = [&clients](std::size_t index) -> tcp_stream& { return clients.at(index); };
  enum : std::uint8_t { idle, chatty, busy, fresh, endless };
  for (const std::size_t each : {std::size_t{idle}, std::size_t{chatty}}) {
    co_await client(each).write(request("GET /a"));
    co_await read_through(client(each), "/a");
  }
  co_await client(busy).write(request("GET /nap/5"));
  co_await client(endless).write(request("GET /tick"));
  co_await rondo::sleep(1s);
  server.drain();
  const rondo::time_point began = rondo::now();
  co_await rondo::sleep(100ms);
  co_await client(chatty).write(request("GET /a"));
  ending seen = co_await await_close(client(chatty));
  CHECK(seen.received == ok("/a", closing));
  seen = co_await await_close(client(idle));
  CHECK((seen.received.empty() && rondo::now() - began == 500ms));
  co_await rondo::sleep(1s);
  co_await client(fresh).write(request("GET /a"));
  seen = co_await await_close(client(fresh));
  CHECK(seen.received == ok("/a", closing));
  seen = co_await await_close(client(busy));
  CHECK(seen.received == ok("rested", closing));
  co_await rondo::sleep(30s);
  CHECK((!server.job.done() && server.stats().active == 1));
  server.job.cancel();
  seen = co_await await_close(client(endless));
  CHECK(seen.received.ends_with("tick\r\n"));
  CHECK((server.job.done() && server.reported().empty()));
}

VIRTUAL_TEST("a handler can wait for the drain, which then ends by itself") {
  const auto hold = [](http::request& asked) -> task<response> {
    co_await asked.until_draining();
    co_return response(asked.draining() ? 503 : 200);
  };
  test::http_server server(hold);
  auto answer = rondo::spawn([&server] { return ask(server, request("GET /")); });
  co_await rondo::sleep(1h);
  server.drain();
  co_await server.job;
  const std::string received = co_await answer;
  CHECK(received.starts_with("HTTP/1.1 503"));
}

VIRTUAL_TEST("a close is seen even behind a body that fills the read-ahead") {
  bool seen = false;
  const auto read_late = [](http::request& asked) -> task<> {
    co_await rondo::sleep(1s);
    co_await asked.body().read_all();
    co_await rondo::sleep(1h);
  };
  const test::http_server server([&](http::request& asked) -> task<response> {
    const auto ended = co_await rondo::when_any(read_late(asked), asked.disconnected());
    seen = std::get<1>(ended).has_value();
    co_return response(204);
  });
  co_await ask(server, request("POST /", "Content-Length: 70000\r\n") + std::string(70'000, 'x'));
  CHECK(seen);
}

VIRTUAL_TEST("body reads that are cancelled and tried again still time a silent client out") {
  const test::http_server server([](http::request& asked) -> task<response> {
    for (int tries = 0; tries < 100; ++tries)
      co_await rondo::when_any(asked.body().receive(), rondo::sleep(7s));
    co_return response(204);
  });
  tcp_stream client = co_await server.connect();
  co_await client.write(request("POST /", "Content-Length: 1\r\n"));
  const ending seen = co_await await_close(client);
  CHECK((seen.received.starts_with("HTTP/1.1 408") && seen.seconds == 30));
}

LOOP_TEST("a connection is told of room early, so that a slow but steady reader is not cut off") {
  const test::http_server server([](http::request& asked) {
    const int mark = asked.connection<tcp_stream>()->get_option(IPPROTO_TCP, TCP_NOTSENT_LOWAT);
    return response::text(std::to_string(mark));
  });
  const std::string answer = co_await ask(server, request("GET /"));
  CHECK(answer == ok("131072"));
}

LOOP_TEST("a streamed refusal of an unread upload says that the connection will close") {
  const test::http_server server(
      [](http::request&) { return response::stream(say, "no").with_status(401); });
  const std::string answer = co_await ask(server, request("POST /", "Content-Length: 999999\r\n"));
  CHECK_THAT(answer, has("HTTP/1.1 401") && has(closing));
}

LOOP_TEST("a file that ends early is reported, and not taken for a disconnect") {
  const test::scratch_folder folder;
  co_await rondo::fs::write_file(folder / "short", "abc");
  const auto send = [&folder](http::body_writer& body) -> task<> {
    rondo::fs::file source = co_await rondo::fs::open(folder / "short");
    co_await body.send_file(source, 0, 10);
  };
  const test::http_server server(
      [&send](http::request&) { return response::stream(send).with("Content-Length", "10"); });
  co_await outcome_of(ask(server, request("GET /")));
  CHECK(server.reported() == test::trace{"send a file as a body: Unexpected end of input"});
}

TEST_CASE("a cached file is served without a worker, or with one if the kernel cannot tell") {
  for (const int refused : {-1, SYS_openat2, SYS_preadv2}) {
    const test::scratch_folder folder;
    std::ofstream(folder / "page") << "text";
    const auto ran = test::in_child([&] {
      if (refused >= 0) test::refuse_call(refused, refused == SYS_openat2 ? ENOSYS : EOPNOTSUPP);
      rondo::run([&]() -> task<> {
        const test::http_server server(http::static_files(folder.path()));
        const std::string answer = co_await test::ask(server, test::request("GET /page"));
        std::printf("%s, %zu jobs", answer.substr(answer.size() - 4).c_str(),
                    rondo::detail::thread_scheduler->mail()->jobs_sent);
      });
    });
    INFO(refused);
    const bool in_place = refused < 0 && reads_in_place(folder / "page");
    CHECK(ran.output == (in_place ? "text, 0 jobs" : "text, 1 jobs"));
  }
}

LOOP_TEST("a tunnel reads and half-closes, and a speaker that throws resets its client") {
  const auto speak = [](http::tunnel& peer) -> task<> {
    std::string word(2, '\0');
    word.resize(co_await peer.read(word));
    if (word == "no") throw std::runtime_error("the speaker failed");
    co_await test::write_and_shut_down(peer, word);
  };
  const test::http_server server([speak](http::request&) { return response::connect(speak); });
  const std::string answer = co_await ask(server, request("CONNECT test:1") + "yes");
  CHECK(answer == "HTTP/1.1 200 OK\r\n\r\nye");
  tcp_stream client = co_await server.connect();
  co_await client.write(request("CONNECT test:1") + "no");
  const test::outcome ended = co_await test::outcome_of(test::read_to_end(client));
  CHECK(ended.code == std::errc::connection_reset);
  CHECK(server.reported() == test::trace{"the speaker failed"});
}

LOOP_TEST("routes, statuses and file handlers that make no sense are refused by name") {
  http::router table;
  CHECK_THROWS_WITH(table.add("G T", "/", test::say_path), has("is not a method"));
  CHECK_THROWS_WITH(table.get("/:/a", test::say_path), has("a parameter with no name"));
  CHECK_THROWS_WITH(throw http::status_error(200, "fine"), has("not the status of an error"));
  const test::scratch_folder folder;
  CHECK_THROWS_WITH(http::static_files(folder.path(), {.index = "../a"}), has("not a plain name"));
  const test::http_server server(http::static_files(folder.path()));
  const std::string answer = co_await ask(server, request("DELETE /a"));
  CHECK(answer.starts_with("HTTP/1.1 405 Method Not Allowed\r\nAllow: GET, HEAD\r\n"));
  CHECK(response::html("a").headers().get("Content-Type") == "text/html; charset=utf-8");
  CHECK(response::json("1").headers().get("Content-Type") == "application/json");
}

VIRTUAL_TEST("bodies that are read whole share a budget, in which small ones keep a place") {
  const test::http_server server(test::echo_body, {.max_buffered = 1 << 20});
  const std::string head = request("POST /", "Content-Length: 400001\r\n");
  const std::string most(400'000, 'x');
  std::vector<tcp_stream> holders;
  while (holders.size() < 3) {
    holders.push_back(co_await server.connect());
    co_await holders.back().write(head, most);
    co_await rondo::sleep(100ms);
  }
  const std::string refused = co_await read_through(holders.back(), "memory\n");
  const std::string small = co_await ask(server, request("POST /", "Content-Length: 2\r\n") + "hi");
  CHECK_THAT(refused, has("503 Service Unavailable") && has("Connection: close"));
  CHECK(small == ok("hi"));

  holders.clear();
  co_await rondo::sleep(100ms);
  const std::string alone(2 << 20, 'y');
  const std::string later =
      co_await ask(server, request("POST /", "Content-Length: 2097152\r\n") + alone);
  CHECK((later == ok(alone) && server.reported().empty()));
}

VIRTUAL_TEST("unfinished heads count against the budget too") {
  const test::http_server server(test::say_path, {.max_buffered = 50'000});
  const std::string part = "GET / HTTP/1.1\r\nA: " + std::string(30'000, 'a');
  tcp_stream first = co_await server.connect();
  tcp_stream second = co_await server.connect();
  co_await first.write(part);
  co_await rondo::sleep(100ms);
  co_await second.write(part);
  const std::string refused = co_await read_through(second, "memory\n");
  CHECK_THAT(refused, has("503 Service Unavailable"));
}

LOOP_TEST(
    "a client that pipelines costly requests keeps the loop for a few milliseconds at a time") {
  test::turn_counter counter;
  const test::http_server server([&counter](http::request&) {
    test::spin(1ms);
    ++counter.steps;
    return response::text("done");
  });
  std::string wire;
  std::string expected;
  for (int count = 0; count < 300; ++count) {
    wire += request("GET /");
    expected += ok("done");
  }
  const std::string answers = co_await ask(server, wire);
  CHECK((answers == expected));
  CHECK(counter.most_steps_in_a_turn() <= 20);
}

VIRTUAL_TEST("a task that still awaits a request, a response's body or a tunnel is ended with it") {
  std::vector<rondo::job<test::outcome>> stragglers;
  const auto leave_behind = [&stragglers](auto awaited) {
    auto watched = outcome_of(std::move(awaited));
    stragglers.push_back(rondo::spawn([&watched] { return std::move(watched); }));
  };
  const std::string much(8 << 20, 'x');
  const auto produce = [&](http::body_writer& body) -> task<> {
    leave_behind(body.write(much));
    co_await rondo::sleep(1s);
    throw std::runtime_error("gave up");
  };
  const auto speak = [&](http::tunnel& peer) -> task<> {
    leave_behind(peer.receive());
    co_return;
  };
  const test::http_server server([&](http::request& asked) {
    if (asked.path() == "/stream") return response::stream(produce);
    if (asked.path() == "/tunnel") return response::upgrade("echo", speak);
    leave_behind(asked.body().read_all());
    leave_behind(asked.disconnected());
    return response::text("early");
  });
  for (const std::string& wire :
       {request("POST /", "Content-Length: 10\r\n"), request("GET /stream"),
        request("GET /tunnel", "Connection: upgrade\r\nUpgrade: echo\r\n")}) {
    tcp_stream client = co_await server.connect();
    co_await client.write(wire);
    co_await rondo::sleep(2s);
  }
  REQUIRE(stragglers.size() == 4);
  const auto ended = co_await rondo::when_all(stragglers);
  for (const test::outcome& each : ended) CHECK(each.code == errc::closed);
}

TEST_CASE("a static file under a lease is served once its holder lets go") {
  const test::scratch_folder folder;
  rondo::run([&] { return rondo::fs::write_file(folder / "leased", "text"); });
  const auto ran = test::in_child([&] {
    std::signal(SIGIO, SIG_IGN);
    const rondo::unique_fd holder(::open((folder / "leased").c_str(), O_RDWR));
    rondo::detail::check(::fcntl(holder.get(), F_SETLEASE, F_WRLCK), "take a lease");
    rondo::run([&]() -> task<> {
      const test::http_server server(http::static_files(folder.path()));
      auto asking = rondo::spawn([&] { return ask(server, request("GET /leased")); });
      co_await rondo::sleep(50ms);
      ::fcntl(holder.get(), F_SETLEASE, F_UNLCK);
      const std::string answer = co_await asking;
      std::printf("%s", answer.c_str());
    });
  });
  CHECK((ran.output.starts_with("HTTP/1.1 200") && ran.output.ends_with("text")));
}
