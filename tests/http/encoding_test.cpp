#include <algorithm>
#include <filesystem>
#include <fstream>
#include <rondo/http.hpp>
#include <rondo/http/compress.hpp>
#include <rondo/os.hpp>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "support/http2.hpp"

namespace {

using test::outcome_of;

std::string prose(std::size_t size) {
  test::dice dice(1);
  std::string text;
  while (text.size() < size) text += "word" + std::to_string(dice.below(500)) + ' ';
  text.resize(size);
  return text;
}

/// Through the gzip program, as a second opinion.
task<std::string> run_gzip(const char* flag, std::string input) {
  const rondo::captured_output ran =
      co_await rondo::command("gzip", flag).capture({.input = input});
  REQUIRE(ran.status.success());
  co_return ran.output;
}

struct fetched {
  fetched() = default;

  [[nodiscard]] std::string operator[](std::string_view name) const {
    return std::string(fields.get(name).value_or(""));
  }

  int status = 0;
  http::headers fields;
  std::string body;
};

task<fetched> fetch(const http::test_client& client, std::string path, std::string fields,
                    std::string method = "GET") {
  http::client_request asked(method, client.url(path));
  asked.headers() = http::headers(http::headers_view(fields));
  http::client_response response = co_await client.send(std::move(asked));
  fetched got;
  got.status = response.status();
  got.fields = http::headers(response.headers());
  got.body = co_await response.body().read_all();
  co_return got;
}

const std::string takes_gzip = "Accept-Encoding: gzip\r\n";

http::router compressing(http::handler answer) {
  http::router site;
  return site.use(http::compress()).otherwise(answer);
}

}  // namespace

TEST_CASE("Accept-Encoding is weighed") {
  for (const auto& [accepted, wanted] : {std::pair{"gzip", 1000},
                                         {"br, GZIP ; Q=0.25", 250},
                                         {"x-gzip;q=1.0", 1000},
                                         {"*;q=0.5", 500},
                                         {"", 0},
                                         {"br", 0},
                                         {"gzip;q=0, *", 0},
                                         {"gzip;q=0.000", 0},
                                         {"gzip;q=0.5, identity", 0},
                                         {"gzip, identity;q=0", 1000},
                                         {"gzipped", 0}}) {
    http::headers fields;
    INFO(accepted);
    CHECK(http::encoding_weight(fields.add("Accept-Encoding", accepted), "gzip") == wanted);
  }
}

LOOP_TEST("whole and streamed bodies of any size are compressed to what gzip reads") {
  static const auto in_pieces = [](http::body_writer& body, std::string text) -> task<> {
    test::dice dice(2);
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view piece = rest.substr(0, dice.below(2) == 0 ? 100 : 90'000);
      co_await body.write(piece);
      rest.remove_prefix(piece.size());
      co_await rondo::immediate();
    }
  };
  const test::site_client client(compressing([](http::request& asked) {
    std::string text = prose(std::stoul(*asked.query("size")));
    if (asked.path() == "/whole") return http::response::json(std::move(text));
    return http::response::stream(in_pieces, text).with("Content-Type", "Text/CSV; charset=utf-8");
  }));
  for (const std::string path : {"/whole", "/stream"}) {
    for (const std::size_t size : {1024U, 5000U, 2'200'000U}) {
      const fetched got =
          co_await fetch(client, path + "?size=" + std::to_string(size), takes_gzip);
      CHECK(got["Content-Encoding"] == "gzip");
      CHECK(got["Vary"] == "Accept-Encoding");
      CHECK(got.body.size() < size / 2);
      const std::string decoded = co_await run_gzip("-d", got.body);
      CHECK((decoded == prose(size)));
    }
  }
  const fetched empty = co_await fetch(client, "/stream?size=0", takes_gzip);
  const std::string nothing = co_await run_gzip("-d", empty.body);
  CHECK(nothing.empty());
}

LOOP_TEST("the loop goes on while bodies are compressed, and too many at once go out as they are") {
  http::request asked("GET", "/", http::headers(http::headers_view(takes_gzip)));
  const std::string text = prose(60'000);
  const http::router site =
      compressing([&text](http::request&) { return http::response::text(text); });
  const auto [reply, turned] = co_await rondo::when_any(site(asked), rondo::next_tick());
  CHECK(turned);
  std::vector<task<http::response>> many;
  for (int count = 0; count < 200; ++count) many.push_back(site(asked));
  const std::vector<http::response> replies = co_await rondo::when_all(std::move(many));
  CHECK(replies.front().headers().contains("Content-Encoding"));
  CHECK(std::ranges::any_of(replies,
                            [&text](const http::response& each) { return each.body() == text; }));
}

VIRTUAL_TEST("what is small, encoded, binary or not to be changed is left alone") {
  const test::site_client client(compressing([](http::request& asked) {
    http::response reply = http::response::text(prose(asked.path() == "/small" ? 1023 : 2000));
    for (const auto& [name, value] : http::parse_query(asked.query_string()))
      reply.headers().set(name, value);
    return reply;
  }));
  for (const char* path : {"/small", "/?Content-Encoding=br", "/?Content-Type=image/png",
                           "/?Cache-Control=public,no-transform"}) {
    const fetched got = co_await fetch(client, path, takes_gzip);
    CHECK(got.body.starts_with("word"));
    CHECK(got["Vary"].empty());
  }
  const fetched plain = co_await fetch(client, "/?Vary=Cookie", "");
  CHECK(plain.body == prose(2000));
  CHECK(plain.fields.get_list("Vary") ==
        std::vector<std::string_view>{"Cookie", "Accept-Encoding"});
}

LOOP_TEST("a compressed file validates by a weak tag, and its ranges are not compressed") {
  const test::scratch_folder folder;
  std::ofstream(folder / "a.txt") << prose(100'000);
  const test::site_client client(compressing(http::static_files(folder.path())));
  const fetched plain = co_await fetch(client, "/a.txt", "");
  const fetched packed = co_await fetch(client, "/a.txt", takes_gzip);
  const std::string decoded = co_await run_gzip("-d", packed.body);
  CHECK((decoded == plain.body));
  CHECK(packed["ETag"] == "W/" + plain["ETag"]);
  CHECK(packed["Accept-Ranges"].empty());
  for (const fetched* const cached : {&plain, &packed}) {
    const fetched same = co_await fetch(
        client, "/a.txt", takes_gzip + "If-None-Match: " + (*cached)["ETag"] + "\r\n");
    CHECK(same.status == 304);
    CHECK(same["ETag"] == (*cached)["ETag"]);
    CHECK(same["Vary"] == "Accept-Encoding");
  }
  const std::string range = takes_gzip + "Range: bytes=0-4999\r\n";
  const fetched part = co_await fetch(client, "/a.txt", range);
  CHECK(part.body == prose(5000));
  const fetched resumed =
      co_await fetch(client, "/a.txt", range + "If-Range: " + packed["ETag"] + "\r\n");
  CHECK(resumed.status == 200);
  const fetched head = co_await fetch(client, "/a.txt", takes_gzip, "HEAD");
  CHECK(head["Content-Encoding"] == "gzip");
  CHECK(head["Content-Length"].empty());
}

VIRTUAL_TEST("each event of a compressed stream arrives at once") {
  static const auto tick = [](http::event_writer& events) -> task<> {
    for (const char* word : {"one", "two"}) {
      co_await events.send(word);
      co_await rondo::sleep(1s);
    }
  };
  const test::site_client client(
      compressing([](http::request&) { return http::event_stream(tick); }), {},
      {.decode = http::gzip});
  const rondo::time_point began = rondo::now();
  http::client_response response = co_await client.get("/");
  CHECK(response.headers().has_token("Vary", "Accept-Encoding"));
  for (const auto& [text, time] :
       {std::pair{"data: one\n\n", 0s}, {"data: two\n\n", 1s}, {"", 2s}}) {
    const rondo::buffer piece = co_await response.body().receive();
    CHECK(piece.view() == text);
    CHECK(rondo::now() - began == time);
  }
}

LOOP_TEST("a client that has opted in decodes gzip, within its limit") {
  const std::string text = prose(300'000);
  const std::string packed = co_await run_gzip("-9", text);
  const std::string bomb = co_await run_gzip("-9", std::string(20 << 20, '\0'));
  std::string body;
  const auto answer = [&body](http::request& asked) {
    return http::response::text(body)
        .with("Content-Encoding", "GZIP")
        .with("X-Asked", asked.headers().get("Accept-Encoding").value_or("none"));
  };
  const test::site_client client(answer, {}, {.max_body = 1 << 20, .decode = http::gzip});
  body = packed + packed;
  const fetched twice = co_await fetch(client, "/", "");
  CHECK((twice.body == text + text));
  CHECK(twice["X-Asked"] == "gzip");
  CHECK((twice["Content-Encoding"] + twice["Content-Length"]).empty());
  const fetched head = co_await fetch(client, "/", "", "HEAD");
  CHECK(head.body.empty());

  const fetched own_choice = co_await fetch(client, "/", takes_gzip);
  CHECK((own_choice.body == body));
  const test::site_client not_opted_in(answer);
  const fetched raw = co_await fetch(not_opted_in, "/", "");
  CHECK((raw.body == body));
  CHECK(raw["X-Asked"] == "none");

  std::string damaged = packed;
  damaged[damaged.size() - 6] ^= 1;
  for (const auto& [sent, fault] : {std::pair{bomb, http::errc::body_too_large},
                                    {packed.substr(0, packed.size() - 1), http::errc::bad_encoding},
                                    {damaged, http::errc::bad_encoding},
                                    {text, http::errc::bad_encoding}}) {
    body = sent;
    const test::outcome ended = co_await outcome_of(fetch(client, "/", ""));
    CHECK(ended.code == fault);
  }
}

LOOP_TEST("a precompressed file is sent to a client that takes it, unless it is stale") {
  const test::scratch_folder folder;
  for (const char* name : {"a.js", "a.js.gz", "a.js.br", "b.js", "b.js.gz"})
    std::ofstream(folder / name) << name;
  std::filesystem::last_write_time(folder / "b.js.gz",
                                   std::filesystem::last_write_time(folder / "b.js") - 1s);
  const test::site_client client(
      http::static_files(folder.path(), {.cache_control = "max-age=60", .precompressed = true}));
  std::set<std::string> tags;
  for (const auto& [accepted, name, coding] : {std::tuple{"gzip, br", "a.js.br", "br"},
                                               {"gzip, br;q=0.5", "a.js.gz", "gzip"},
                                               {"zstd", "a.js", ""}}) {
    const std::string fields = "Accept-Encoding: " + std::string(accepted) + "\r\n";
    const fetched got = co_await fetch(client, "/a.js", fields);
    CHECK(got.body == name);
    CHECK(got["Content-Encoding"] == coding);
    CHECK(got["Content-Type"] == http::media_type("a.js"));
    tags.insert(got["ETag"]);
    const fetched same =
        co_await fetch(client, "/a.js", fields + "If-None-Match: " + got["ETag"] + "\r\n");
    CHECK(same.status == 304);
    for (const fetched* const each : {&got, &same})
      CHECK((*each)["Vary"] + ' ' + (*each)["Cache-Control"] == "Accept-Encoding max-age=60");
  }
  CHECK(tags.size() == 3);
  const fetched stale = co_await fetch(client, "/b.js", takes_gzip);
  CHECK(stale.body == "b.js");
}

LOOP_TEST("a fallback answers for missing pages and not for missing scripts, also under a mount") {
  const test::scratch_folder folder;
  std::ofstream(folder / "index.html") << "app";
  http::router site;
  site.mount("/app", http::static_files(folder.path(),
                                        {.cache_control = "max-age=60", .fallback = "index.html"}));
  const test::site_client client(site, {}, {.max_redirects = 0});
  for (const char* path : {"/app/", "/app/users/7", "/app/users/"}) {
    const fetched page = co_await fetch(client, path, "");
    CHECK(page.body + ' ' + page["Cache-Control"] == "app no-cache");
  }
  const fetched dotted = co_await fetch(client, "/app/users/a.b", "Accept: text/html,*/*\r\n");
  CHECK(dotted.body == "app");
  const fetched script = co_await fetch(client, "/app/gone.js", "Accept: */*\r\n");
  CHECK(script.status == 404);
  CHECK(script["Cache-Control"].empty());
  const fetched bare = co_await fetch(client, "/app", "");
  CHECK(bare["Location"] == "./app/");
  CHECK_THROWS_WITH(http::static_files(folder.path(), {.fallback = "../x"}),
                    has("not a name under the root"));
}
