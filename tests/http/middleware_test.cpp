#include <algorithm>
#include <memory>
#include <optional>
#include <rondo/http.hpp>
#include <rondo/io.hpp>
#include <string>
#include <vector>

#include "support/http2.hpp"

namespace {

using test::outcome_of;
using test::trace;

/// Such as `200 body`.
task<std::string> summary(task<http::client_response> fetching) {
  http::client_response response = co_await std::move(fetching);
  const std::string body = co_await response.body().read_all();
  co_return std::to_string(response.status()) + ' ' + body;
}

task<std::string> ask(const http::test_client& client, std::string wire) {
  rondo::memory_stream stream = client.connect();
  const auto both = co_await rondo::when_all(
      rondo::as_result(test::write_and_shut_down(stream, wire)), test::read_to_end(stream));
  co_return test::plain(std::get<1>(both));
}

task<http::response> wrap_in(http::request& asked, const http::next& next,
                             const std::string& mark) {
  co_await rondo::sleep(1ms);
  http::response reply = co_await next(asked);
  reply.set_body(mark + '(' + std::string(reply.body()) + ')');
  co_return reply;
}

task<> count_slowly(http::body_writer& body) {
  for (const char* word : {"one ", "two"}) {
    co_await body.write(word);
    co_await rondo::sleep(1s);
  }
  body.trailers().add("X-Count", "2");
}

task<> shout(http::body_reader& in, http::body_writer& out, std::string ending) {
  while (const rondo::buffer piece = co_await in.receive()) {
    std::string loud(piece.view());
    for (char& each : loud) each = static_cast<char>(each & ~0x20);
    co_await out.write(loud);
  }
  co_await out.write(ending);
}

http::response throw_up(http::request& /*asked*/) { throw std::runtime_error("broken"); }
void ignore(const std::exception_ptr& /*failure*/) {}

std::string outcome_text(const http::outcome& ended) {
  return std::to_string(ended.status) + ' ' + std::to_string(ended.bytes_sent) +
         (ended.failure ? " failed" : "");
}

}  // namespace

VIRTUAL_TEST(
    "middleware runs outermost first, sees 404 and 405, and survives a copy of its router") {
  std::optional<http::router> original(std::in_place);
  original->use(wrap_in, "a").get("/here", test::say_path).use(wrap_in, "b");
  const test::site_client client(*original);
  original.reset();
  const auto [found, missing, wrong] =
      co_await rondo::when_all(summary(client.get("/here")), summary(client.get("/gone")),
                               summary(client.post("/here", "", "text/plain")));
  CHECK(found == "200 a(b(/here))");
  CHECK(missing == "404 a(b(Not Found\n))");
  CHECK(wrong == "405 a(b(Method Not Allowed\n))");
}

VIRTUAL_TEST("a mounted handler sees the rest of the path, and those outside it the whole") {
  const auto describe = [](http::request& asked) {
    return http::response::text(std::string(asked.path()) + " of " +
                                std::string(asked.full_path()));
  };
  const auto show = [](http::request& asked) {
    return http::response::text(asked.param("org") + ' ' + asked.param("id"));
  };
  trace after;
  const auto note = [&after](http::request& asked, http::next next) -> task<http::response> {
    http::response reply = co_await next(asked);
    after.emplace_back(asked.path());
    co_return reply;
  };
  http::router inner;
  inner.get("/users/:id", show).mount("/deep/", describe);
  http::router site;
  site.use(note).mount("/api", describe).mount("/orgs/:org", inner).mount("/", test::say_path);
  const test::site_client client(site);
  for (const auto& [path, wanted] : {std::pair{"/api", "200 / of /api"},
                                     {"/api/", "200 / of /api/"},
                                     {"/%61pi/a/b", "200 /a/b of /%61pi/a/b"},
                                     {"/apix", "200 /apix"},
                                     {"/orgs/a%2Fb/users/7", "200 a/b 7"},
                                     {"/orgs/a/deep/x", "200 /x of /orgs/a/deep/x"},
                                     {"/orgs/a/other", "404 Not Found\n"}}) {
    const std::string answer = co_await summary(client.get(path));
    CHECK(answer == wanted);
    CHECK(after.back() == path);
  }
  CHECK_THROWS_WITH(site.mount("/a/*", describe), has("has a *"));
  CHECK_THROWS_WITH(site.mount("api", describe), has("does not begin with /"));
}

VIRTUAL_TEST(
    "a request's values and a middleware's task-locals reach the producer and the tunnel") {
  struct user {
    std::unique_ptr<std::string> name;
  };
  static rondo::task_local<int> trace_id;
  const auto identify = [](http::request& asked, http::next next) -> task<http::response> {
    CHECK(asked.get<user>() == nullptr);
    asked.set(user{std::make_unique<std::string>("nobody")});
    asked.set(user{std::make_unique<std::string>("ann")});
    co_return co_await trace_id.scope(7, next, std::ref(asked));
  };
  static const auto say = [](auto& stream) -> task<> {
    co_await rondo::sleep(1ms);
    const http::request& asked = stream.request();
    const std::string text = *asked.get<user>()->name + std::to_string(*trace_id.get());
    co_await stream.write(text);
  };
  http::router site;
  site.use(identify)
      .get("/stream", [](http::request&) { return http::response::stream(say); })
      .get("/tunnel", [](http::request&) { return http::response::upgrade("x", say); });
  const test::site_client client(site);
  const std::string streamed = co_await summary(client.get("/stream"));
  CHECK(streamed == "200 ann7");
  const std::string tunnelled =
      co_await ask(client, test::request("GET /tunnel", "Connection: upgrade\r\nUpgrade: x\r\n"));
  CHECK(tunnelled.ends_with("\r\n\r\nann7"));
}

VIRTUAL_TEST(
    "a transform wraps a whole or a streamed body, piece by piece, and keeps its trailers") {
  const auto louder = [](http::request& asked, http::next next) -> task<http::response> {
    http::response reply = co_await next(asked);
    reply.transform_body(shout, "!");
    reply.transform_body(shout, "?");
    co_return reply;
  };
  http::router site;
  site.use(louder)
      .get(
          "/whole",
          [](http::request&) {
            return http::response::text(std::string(200'000, 'a')).with("Content-Length", "200000");
          })
      .get("/stream", [](http::request&) { return http::response::stream(count_slowly); });
  const test::site_client client(site);
  const std::string whole = co_await summary(client.get("/whole"));
  CHECK((whole == "200 " + std::string(200'000, 'A') + "\x01?"));
  const rondo::time_point began = rondo::now();
  http::client_response response = co_await client.get("/stream");
  const rondo::buffer first = co_await response.body().receive();
  CHECK(first.view().starts_with("ONE"));
  CHECK(rondo::now() == began);
  const std::string rest = co_await response.body().read_all();
  CHECK(rest == "TWO\x01?");
  CHECK(response.body().trailers().get("X-Count") == "2");
}

VIRTUAL_TEST("a transform hides no failure of the old body, and may stop it early") {
  const auto broken = [](http::body_writer& body) -> task<> {
    co_await body.write("a");
    co_await test::fail_after(1ms, "broken");
  };
  http::response failing = http::response::stream(broken);
  http::response too_short = http::response::stream(count_slowly).with("Content-Length", "8");
  failing.transform_body(shout, "");
  too_short.transform_body(shout, "");
  const auto [first, second] =
      co_await rondo::when_all(outcome_of(failing.read_body()), outcome_of(too_short.read_body()));
  CHECK(first.what == "broken");
  CHECK_THAT(second.what, has("less than its Content-Length of 8"));

  http::response endless = http::response::stream([](http::body_writer& body) -> task<> {
    for (const std::string piece(1000, 'x');;) co_await body.write(piece);
  });
  endless.transform_body([](http::body_reader& in, http::body_writer& out) -> task<> {
    std::string start(3, '\0');
    co_await in.read(start);
    co_await out.write(start);
  });
  const std::string start = co_await endless.read_body();
  CHECK(start == "xxx");
}

VIRTUAL_TEST("a transform lets a producer go on after the end of its body") {
  bool committed = false;
  http::response reply = http::response::stream([&committed](http::body_writer& body) -> task<> {
    co_await body.write("a");
    co_await body.shutdown();
    co_await rondo::sleep(1s);
    committed = true;
  });
  reply.transform_body(shout, "");
  const std::string body = co_await reply.read_body();
  CHECK(body == "A");
  CHECK(committed);
}

VIRTUAL_TEST("hooks outlive their router, and one that throws stops no other") {
  trace seen;
  const auto answer = [&seen](http::request& asked) -> task<http::response> {
    const auto bad_hooks = [](http::request& inner) -> http::response {
      inner.on_response([](http::response& reply) {
        reply.on_finished([](const http::outcome&) { throw std::runtime_error("finished"); });
        throw std::runtime_error("response");
      });
      throw http::status_error(418, "tea");
    };
    http::router passing;
    passing.use(http::access_log([&seen](std::string_view) { seen.emplace_back("logged"); }))
        .use(http::cors({.origins = "*"}))
        .get("/", bad_hooks);
    co_return co_await passing(asked);
  };
  const auto note = [&seen](const std::exception_ptr& failure) {
    seen.push_back(test::what_of(failure));
  };
  test::site_client client(answer, {.on_error = note});
  const http::client_response response = co_await client.get("/");
  CHECK(response.headers().contains("Access-Control-Allow-Origin"));
  co_await client.stop();
  std::sort(seen.begin(), seen.end());
  CHECK(seen == trace{"finished", "logged", "response"});
  CHECK(client.stats().failures == 2);
  CHECK(client.stats().active == 0);
}

VIRTUAL_TEST("on_finished learns the status, the bytes that were sent and the outcome, once") {
  trace seen;
  const auto watch = [&seen](http::request& asked, http::next next) -> task<http::response> {
    http::response reply = co_await next(asked);
    reply.on_finished([&seen](const http::outcome& ended) { seen.push_back(outcome_text(ended)); });
    reply.on_finished([](const http::outcome&) {});
    co_return reply;
  };
  const auto broken = [](http::body_writer& body) -> task<> {
    co_await body.write("abc");
    throw std::runtime_error("broken");
  };
  http::router site;
  site.use(watch)
      .get("/small", test::say_path)
      .get("/large", [](http::request&) { return http::response::text(std::string(1 << 20, 'x')); })
      .get("/stream", [](http::request&) { return http::response::stream(count_slowly); })
      .get("/broken", [broken](http::request&) { return http::response::stream(broken); });
  std::optional<test::site_client> client(std::in_place, site,
                                          http::server_options{.on_error = ignore});
  co_await ask(*client, test::request("GET /small") + test::request("HEAD /small") +
                            test::request("GET /large") + test::request("GET /stream") +
                            test::request("GET /broken"));
  CHECK(seen == trace{"200 6", "200 0", "200 1048576", "200 7", "200 3 failed"});

  seen.clear();
  static_cast<void>(co_await client->get("/large"));
  co_await rondo::sleep(1ms);
  REQUIRE(seen.size() == 1);
  CHECK(seen[0].ends_with(" failed"));
  CHECK(std::stoi(seen[0].substr(4)) < 300'000);

  const http::client_response unread = co_await client->get("/stream");
  client.reset();
  co_await rondo::sleep(1ms);
  CHECK(seen == trace{seen[0], "200 4 failed"});
}

VIRTUAL_TEST("on_error learns the request, and status_for gives what the server would") {
  trace seen;
  const auto note = [&seen](const std::exception_ptr& failure, const http::request* asked) {
    seen.push_back(std::string(asked->target()) + ' ' + test::what_of(failure));
  };
  const auto judge = [&seen](http::request& asked, http::next next) -> task<http::response> {
    try {
      co_return co_await next(asked);
    } catch (const std::exception&) {
      seen.push_back(std::to_string(http::status_for(std::current_exception())));
      throw;
    }
  };
  const auto bad_hook = [](http::request&) {
    http::response reply;
    reply.on_finished([](const http::outcome&) { throw std::runtime_error("hook"); });
    return reply;
  };
  http::router site;
  site.use(judge)
      .post("/broken", throw_up)
      .post("/echo", test::echo_body)
      .post("/hook", bad_hook)
      .post("/teapot",
            [](http::request&) -> http::response { throw http::status_error(418, "tea"); })
      .post("/upstream", [](http::request&) -> http::response {
        throw rondo::error(http::errc::body_too_large, "x");
      });
  const test::site_client client(site, {.max_body = 2, .on_error = note});
  trace statuses;
  for (const char* path : {"/broken?a", "/echo", "/teapot", "/upstream", "/hook"}) {
    const std::string answer = co_await summary(client.post(path, "abc", "text/plain"));
    statuses.push_back(answer.substr(0, 3));
  }
  CHECK(statuses == trace{"500", "413", "418", "500", "200"});
  CHECK(seen == trace{"500", "/broken?a broken", "413", "418", "500",
                      "/upstream x: The body is too large", "/hook hook"});
}

VIRTUAL_TEST("the access log has a line for every response, which a client cannot forge") {
  trace lines;
  const auto keep = [&lines](std::string_view line) {
    CHECK(line.substr(0, 7) == "- - - [");
    lines.emplace_back(line.substr(line.find("+0000] ") + 7));
  };
  const auto never_for_refusals = [](http::request& asked, http::next next) {
    CHECK(asked.headers().contains("Host"));
    return next(asked);
  };
  http::router site;
  site.use(http::access_log(keep))
      .use(never_for_refusals)
      .get("/broken", throw_up)
      .get("/stream", [](http::request&) { return http::response::stream(count_slowly); });
  const test::site_client client(site, {.max_head = 200, .on_error = ignore});
  for (const std::string& wire :
       {test::request("GET /stream", "Referer: /from\r\nUser-Agent: a\" 200 \\ \xc2\x85\r\n"),
        test::request("GET /broken"), test::request("GET /\"gone"),
        test::request("GET /a\x1b[2J\rb"),
        test::request("GET /big", "X: " + std::string(200, 'x') + "\r\n"),
        std::string("\x16\x03\x01")})
    co_await ask(client, wire);
  CHECK(lines == trace{R"("GET /stream HTTP/1.1" 200 7 "/from" "a\x22 200 \x5c \xc2\x85" 2.000)",
                       R"("GET /broken HTTP/1.1" 500 22 "-" "-" 0.000)",
                       R"("GET /\x22gone HTTP/1.1" 404 10 "-" "-" 0.000)",
                       R"("GET /a\x1b[2J\x0db HTTP/1.1" 400 25 "-" "-" 0.000)",
                       R"("GET /big HTTP/1.1" 431 32 "-" "-" 0.000)",
                       R"("- - HTTP/1.1" 400 23 "-" "-" 0.000)"});
}

VIRTUAL_TEST("CORS allows nothing until it is named, and labels errors too") {
  const auto answer = [](const http::cors_options& options, std::string line,
                         std::string fields) -> task<std::string> {
    http::router site;
    site.use(http::cors(options)).get("/", test::say_path).get("/broken", throw_up);
    const test::site_client client(site, {.on_error = ignore});
    co_return co_await ask(client, test::request(line, fields));
  };
  const std::string from = "Origin: https://app.example\r\n";
  const std::string put = from + "Access-Control-Request-Method: PUT\r\n";
  const http::cors_options nothing;
  const http::cors_options all{.origins = "*"};
  const http::cors_options named{.origins = "http://other.example, https://App.example/",
                                 .methods = "PUT",
                                 .headers = "Content-Type, X-Key",
                                 .expose = "ETag",
                                 .credentials = true};
  std::string got = co_await answer(nothing, "GET /", from);
  CHECK_THAT(got, has("200 OK") && !has("Access-Control"));
  got = co_await answer(nothing, "OPTIONS /", put);
  CHECK_THAT(got, has("403") && has("does not allow the origin") && !has("Access-Control"));
  got = co_await answer(all, "GET /", "");
  CHECK_THAT(got, has("Allow-Origin: *") && !has("Credentials"));
  got = co_await answer(all, "OPTIONS /", put);
  CHECK_THAT(got, has("does not allow the method \"PUT\""));
  got = co_await answer(named, "GET /broken", from);
  CHECK_THAT(got, has("500") && has("Allow-Origin: https://app.example\r\n") &&
                      has("Allow-Credentials: true") && has("Expose-Headers: ETag"));
  got = co_await answer(named, "GET /", "Origin: https://app.example.evil.example\r\n");
  CHECK_THAT(got, has("Vary: Origin") && !has("Access-Control"));
  got = co_await answer(named, "OPTIONS /",
                        put + "Access-Control-Request-Headers: content-type,x-key\r\n");
  CHECK_THAT(got, has("204") && has("Allow-Methods: PUT") &&
                      has("Allow-Headers: content-type, x-key") && has("Allow-Origin"));
  got = co_await answer(named, "OPTIONS /", put + "Access-Control-Request-Headers: x-other\r\n");
  CHECK_THAT(got, has("does not allow the header \"x-other\""));
  CHECK_THROWS_WITH(http::cors({.origins = "*", .credentials = true}), has("needs named origins"));
}

VIRTUAL_TEST("interim responses reach the client ahead of the final one, but not an old client") {
  const auto hint = [](http::request& asked) -> task<http::response> {
    http::headers links;
    asked.send_interim(103, links.add("Link", "</a.css>; rel=preload"));
    co_await rondo::sleep(1s);
    co_return http::response::stream([](http::body_writer& body) -> task<> {
      body.request().send_interim(102);
      co_await body.write("done");
    });
  };
  const test::site_client client(hint);
  trace seen;
  const rondo::time_point began = rondo::now();
  auto asked = http::client_request("GET", client.url("/"))
                   .on_interim([&](int status, http::headers_view fields) {
                     CHECK(rondo::now() == began);
                     seen.push_back(std::to_string(status) + ' ' + std::string(fields.text()));
                   });
  const std::string answer = co_await summary(client.send(std::move(asked)));
  CHECK(answer == "200 done");
  const std::string name = test::is_over_http2() ? "link" : "Link";
  CHECK(seen == trace{"103 " + name + ": </a.css>; rel=preload\r\n"});
  const std::string old = co_await ask(client, "GET / HTTP/1.0\r\n\r\n");
  CHECK(old.starts_with("HTTP/1.1 200"));
}

VIRTUAL_TEST("events keep their line breaks as data, have heartbeats, and resume from an id") {
  trace refused;
  const auto produce = [](http::event_writer& events, trace* failures) -> task<> {
    co_await events.send("a\r\n\r\nid: 9\rb\n", {.type = "note", .id = events.last_event_id()});
    try {
      co_await events.send("x", {.id = "1\ndata: forged"});
    } catch (const rondo::error& failure) {
      failures->emplace_back(failure.what());
    }
    co_await rondo::sleep(40s);
    co_await events.send("");
  };
  const test::site_client client(
      [&](http::request&) { return http::event_stream({.retry = 2s}, produce, &refused); });
  auto asked = http::client_request("GET", client.url("/")).with("Last-Event-ID", "41");
  http::client_response response = co_await client.send(std::move(asked));
  CHECK(response.headers().get("Content-Type") == "text/event-stream");
  const std::string body = co_await response.body().read_all();
  CHECK(body ==
        "retry: 2000\n\nevent: note\nid: 41\ndata: a\ndata: \ndata: id: 9\ndata: b\ndata: "
        "\n\n:\n\n:\n\ndata: \n\n");
  REQUIRE(refused.size() == 1);
  CHECK_THAT(refused[0], has("as its id"));
}

VIRTUAL_TEST("an event producer ends as soon as its client goes, or the server drains") {
  int ended = 0;
  trace reported;
  const auto produce = [](http::event_writer& events, test::guard /*running*/) -> task<> {
    const std::string large(1 << 20, 'x');
    if (events.request().path() == "/flood") co_await events.send(large);
    co_await rondo::sleep(rondo::forever);
  };
  const auto note = [&reported](const std::exception_ptr& failure) {
    reported.push_back(test::what_of(failure));
  };
  test::site_client client(
      [&](http::request&) { return http::event_stream(produce, test::guard(ended)); },
      {.on_error = note});
  for (const char* path : {"/", "/flood"}) static_cast<void>(co_await client.get(path));
  co_await rondo::sleep(1ms);
  CHECK(ended == 2);
  http::client_response response = co_await client.get("/");
  client.drain();
  const std::string body = co_await response.body().read_all();
  CHECK(body.empty());
  CHECK(ended == 3);
  CHECK(reported.empty());
}
