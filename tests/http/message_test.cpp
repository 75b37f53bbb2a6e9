#include <algorithm>
#include <cstring>
#include <rondo/http.hpp>
#include <rondo/http/date.hpp>
#include <rondo/http/h1/body_decoder.hpp>
#include <rondo/http/h1/request_parser.hpp>
#include <rondo/http/h1/response_parser.hpp>
#include <rondo/http/url.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/data.hpp"

namespace http = rondo::http;
using namespace std::string_literals;
using fault = http::errc;

namespace {

std::string get(const std::string& fields) {
  return "GET / HTTP/1.1\r\nHost: a\r\n" + fields + "\r\n";
}
std::string line(const std::string& first) { return first + "\r\nHost: a\r\n\r\n"; }
std::string said(fault code) { return make_error_code(code).message(); }

// Each of these says all that came of `wire`, fed in pieces of up to `most` bytes.
template <class Parser>
bool feed(Parser& parser, std::string& seen, const std::string& wire, std::size_t most) {
  test::dice sizes(most);
  while (seen.size() < wire.size()) {
    // A new string, so that views of the old one dangle.
    seen = seen + wire.substr(seen.size(), most == SIZE_MAX ? most : 1 + sizes.below(most));
    if (parser.parse(seen)) return true;
  }
  return false;
}

std::string summary(const auto& head) {
  return std::string(head.headers.text()) + std::to_string(head.size) + ' ' +
         std::to_string(static_cast<int>(head.body.by)) + ' ' + std::to_string(head.body.length) +
         (head.keep_alive ? " keep" : " close");
}

std::string as_request(const std::string& wire, std::size_t most = SIZE_MAX) {
  http::request_parser parser(200);
  std::string seen;
  if (!feed(parser, seen, wire, most)) return "incomplete";
  if (parser.failed()) return parser.error().message();
  const http::request_head& head = parser.head();
  std::string parts;
  for (const std::string_view each : {head.method, head.host, head.path, head.query})
    parts.append(each).push_back('|');
  return parts + summary(head);
}

std::string as_response(const std::string& wire, std::size_t most = SIZE_MAX) {
  http::response_parser parser("GET", 200);
  std::string seen;
  if (!feed(parser, seen, wire, most)) return "incomplete";
  if (parser.failed()) return parser.error().message();
  return std::to_string(parser.head().status) + parser.head().reason + '|' + summary(parser.head());
}

template <bool Lenient>
std::string decode_chunks(const std::string& wire, std::size_t most) {
  http::body_decoder decoder({http::framing::kind::chunked, 0, Lenient}, 40);
  test::dice sizes(most);
  std::string content;
  for (std::size_t at = 0; at < wire.size();) {
    const std::string piece = wire.substr(at, most == SIZE_MAX ? most : 1 + sizes.below(most));
    std::string_view rest = piece;
    while (!rest.empty() && !decoder.done() && !decoder.error()) content += decoder.decode(rest);
    at += piece.size() - rest.size();
    if (decoder.error()) return decoder.error().message();
    if (decoder.done())
      return content + '|' + std::string(decoder.trailers().text()) + wire.substr(at);
  }
  return content + " incomplete";
}

std::string as_chunks(const std::string& wire, std::size_t most = SIZE_MAX) {
  return decode_chunks<false>(wire, most);
}

std::string mutate(std::string wire, test::dice& random) {
  const std::string strays = "\r\n\r\n \t:;,=\"\\%/?#[]0af-\x7f\xff\0"s;
  for (std::size_t count = random.below(3); count > 0; --count) {
    const std::size_t repeats = random.below(20) == 0 ? random.below(150) : random.below(2);
    wire.replace(random.below(wire.size()), random.below(2), repeats,
                 strays[random.below(strays.size())]);
  }
  return wire;
}

}  // namespace

TEST_CASE("each form of target is taken apart") {
  CHECK(as_request("\r\n" + line("GET /a%20b?c=d?e HTTP/1.1") + "next") ==
        "GET|a|/a%20b|c=d?e|Host: a\r\n40 0 0 keep");
  CHECK_THAT(as_request(line("GET HTTP://b:81?q HTTP/1.1")), has("GET|b:81|/|q|"));
  CHECK_THAT(as_request(line("CONNECT [::1]:443 HTTP/1.1")), has("CONNECT|[::1]:443|||"));
  CHECK_THAT(as_request(line("OPTIONS * HTTP/1.9")), has("OPTIONS|a|*||"));
  CHECK_THAT(as_request(line("GET /?a[]={1} HTTP/1.1")), has("|/|a[]={1}|"));
  CHECK(as_request("GET / HTTP/1.0\r\n\r\n") == "GET||/||18 0 0 close");
}

TEST_CASE("a request outside the grammar is refused with its cause") {
  for (const char* first :
       {"GET /", "GET  / HTTP/1.1", " GET / HTTP/1.1", "GET / HTTP/1.1 ", "GET\t/ HTTP/1.1",
        "GET / http/1.1", "GET / HTTP/1.10", "G(T / HTTP/1.1"})
    CHECK(as_request(line(first)) == said(fault::bad_request_line));
  for (const char* start : {"GET a", "GET *", "GET /?\x7f", "GET /%zz", "GET /%a", "GET /\xc3\xa9",
                            "GET /#\t", "GET /\t", "GET http:///", "GET http://u@b/", "GET b:80",
                            "GET a+b://b/", "CONNECT /", "CONNECT b", "CONNECT b:65536"})
    CHECK(as_request(line(start + " HTTP/1.1"s)) == said(fault::bad_target));
  for (const char* host : {"a b", "a/b", "u@a", "a:b", "[::1", "[zz]", ":80", "a:1:2"})
    CHECK(as_request("GET / HTTP/1.1\r\nHost: "s + host + "\r\n\r\n") == said(fault::bad_host));
  for (const char* each : {"A : b", ": b", "A", "A: b\r\n c", "A: \x7f", "A: b\rc", "\xe9: b"})
    CHECK(as_request(get(each + "\r\n"s)) == said(fault::bad_field));
  for (const char* length : {"", "-0", "+1", "0x1", "1 1", "1,1", "9223372036854775808"})
    CHECK(as_request(get("Content-Length: "s + length + "\r\n")) == said(fault::bad_length));
  for (const char* coding :
       {"", "gzip", "chunked, chunked", "chunked;a=b", "xchunked",
        "chunked\r\nTransfer-Encoding: identity", "chunked\r\nContent-Length: 0"})
    CHECK(as_request(get("Transfer-Encoding: "s + coding + "\r\n")) == said(fault::bad_framing));
  CHECK(as_request("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n") ==
        said(fault::bad_framing));
  CHECK(as_request(get("Transfer-Encoding: gzip, chunked\r\n")) == said(fault::unsupported_coding));
  CHECK(as_request(get("Expect: magic\r\n")) == said(fault::unsupported_expectation));
  CHECK(as_request(line("PRI * HTTP/2.0")) == said(fault::unsupported_version));
}

TEST_CASE("what is not HTTP is refused without waiting for a blank line") {
  CHECK(as_request("\x16\x03\x01") == said(fault::bad_request_line));
  CHECK(as_request("GET /\r\n") == said(fault::bad_request_line));
  CHECK(as_request("GET / HTTP/1.1\n") == said(fault::bad_line_end));
}

TEST_CASE("a head may take exactly its limit") {
  const auto of_size = [](std::size_t size) {
    return get("A: " + std::string(size - 32, 'a') + "\r\n");
  };
  CHECK_THAT(as_request(of_size(200)), has("200 0 0 keep"));
  CHECK(as_request(of_size(201)) == said(fault::head_too_large));
  CHECK(as_request("GET /" + std::string(200, 'a')) == said(fault::target_too_long));
}

TEST_CASE("a response's framing follows its status and fields") {
  CHECK(as_response("HTTP/1.1 200 Very well\r\n\r\n") == "200Very well|26 2 0 close");
  CHECK(as_response("HTTP/1.1 304\r\nContent-Length:7\r\n\r\n") ==
        "304|Content-Length: 7\r\n34 0 0 keep");
  CHECK_THAT(as_response("HTTP/1.0 200 \r\nContent-Length: 7\r\n\r\n"), has(" 0 7 close"));
  CHECK_THAT(as_response("HTTP/1.1 200 \r\nA: b\r\n\tc\r\n\r\n"), has("|A: b  \tc\r\n"));
  for (const char* first :
       {"HTTP/1.1 20 OK", "HTTP/1.1 2000", "HTTP/1.1 099", "SSH-2.0", "HTTP/1.1"})
    CHECK(as_response(first + "\r\n"s) == said(fault::bad_status_line));
  CHECK(as_response("HTTP/1.1 200 \r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n") ==
        said(fault::bad_framing));
}

TEST_CASE("chunks are decoded, and what follows them is left") {
  CHECK(as_chunks("2 ; a = \"\\\";\" ;b\r\nab\r\n00A\r\n0123456789\r\n0\r\nS: 1\r\n\r\nnext") ==
        "ab0123456789|S: 1\r\nnext");
  for (const char* size : {"", "1 ", " 1", "0x1", "-1", "1;", "1;a=", "1;a=\"b", "1;a b", "1\r",
                           "1;a\n", "1;a=\"\n\"", "8000000000000000"})
    CHECK(as_chunks(size + "\r\na\r\n0\r\n\r\n"s) == said(fault::bad_chunk));
  CHECK(as_chunks("1\r\na\n0\r\n\r\n") == said(fault::bad_chunk));
  CHECK(as_chunks("1;" + std::string(5000, 'a')) == said(fault::bad_chunk));
  CHECK(as_chunks("0\r\nno colon\r\n\r\n") == said(fault::bad_field));
  CHECK(as_chunks("0\r\nA: 0123456789\r\nB: 0123456789\r\nC: 0123456789\r\n") ==
        said(fault::head_too_large));
}

TEST_CASE("how input is split never changes the parse") {
  using parser = std::string (*)(const std::string&, std::size_t);
  const std::vector<std::pair<parser, std::string>> samples{
      {as_request,
       "\r\nPOST /a%41?b HTTP/1.1\r\nHost: a:1\r\nContent-Length: 3\r\nX: y\r\n\r\nabc"},
      {as_request, get("Transfer-Encoding: chunked\r\nConnection: a, close\r\n")},
      {as_response, "HTTP/1.1 200 OK\r\nA: b\r\n c\r\nContent-Length: 3\r\n\r\nabc"},
      {as_chunks, "3;a=\"b\";c\r\nabc\r\n10\r\n0123456789abcdef\r\n0\r\nA: b\r\n\r\nrest"}};
  test::dice random(5);
  for (const auto& [parse, sample] : samples) {
    for (int round = 0; round < 1000; ++round) {
      const std::string wire = mutate(sample, random);
      INFO(wire);
      const std::string whole = parse(wire, SIZE_MAX);
      REQUIRE(parse(wire, 1) == whole);
      REQUIRE(parse(wire, 2 + random.below(30)) == whole);
    }
  }
}

// Were it quadratic, this would scan half a terabyte.
TEST_CASE("a head of a mebibyte that comes byte by byte takes linear time") {
  const std::string filler(1 << 19, 'a');
  const std::string wire = "GET /" + filler + " HTTP/1.0\r\nA: " + filler + "\r\n\r\n";
  http::request_parser parser(wire.size());
  std::size_t size = 1;
  while (!parser.parse(std::string_view(wire).substr(0, size))) ++size;
  CHECK(size == wire.size());
  CHECK(parser.head().headers.get("a") == filler);
}

TEST_CASE("headers keep their order, and match names in any case") {
  http::headers fields;
  fields.add("A", " 1 ").add("b", "x, Y").add("a", "2").add("Empty", "");
  CHECK(fields.get_all("a") == std::vector<std::string_view>{"1", "2"});
  CHECK((fields.has_token("B", "y") && !fields.has_token("b", "1") && fields.get("empty") == ""));
  fields.set("A", *fields.get("b")).add("C", *fields.get("b")).erase("EMPTY");
  CHECK(http::headers(fields).text() == "b: x, Y\r\nA: x, Y\r\nC: x, Y\r\n");
  fields.add("Connection", "c, B").add("TE", "trailers");
  CHECK(http::end_to_end(fields).text() == "A: x, Y\r\n");
}

TEST_CASE("a header with CR, LF or NUL is refused where it is set") {
  http::headers fields;
  fields.add("A", "b");
  for (const std::string& text : {"x\r"s, "\nx"s, "x\0y"s, "x\r\nB: c"s}) {
    CHECK_THROWS_WITH(fields.set("A", text), has("\"A\": Malformed header field"));
    CHECK_THROWS_AS(fields.add(text, "b"), rondo::error);
  }
  CHECK_THROWS_AS(fields.add("", "b"), rondo::error);
  CHECK_THROWS_AS(fields.add("A:", "b"), rondo::error);
  CHECK(fields.text() == "A: b\r\n");
}

TEST_CASE("a URL is taken apart, and text put into one stays text") {
  const http::url address = "HTTPS://Example.ORG:443/a b/%41%?x=\xc3\xa9#top";
  CHECK(address.to_string() == "https://example.org/a%20b/%41%25?x=%C3%A9");
  CHECK(http::url("http://[::1]:81").host() == "::1");
  CHECK(http::url("http://[::1]:81?q").to_string() == "http://[::1]:81/?q");
  const std::string text = test::noise(2000);
  CHECK(http::find_in_query(address.with_query("a&b", text).query_string(), "a&b") == text);
  CHECK(http::parse_query("a=1+2&&b&a=%3D=") ==
        std::vector<std::pair<std::string, std::string>>{{"a", "1 2"}, {"b", ""}, {"a", "=="}});
  CHECK(http::escape_html("<a href='&\">") == "&lt;a href=&#39;&amp;&quot;&gt;");
  for (const char* bad : {"", "a/b", "ftp://a", "http://", "http://a:65536", "http://a b/",
                          "http://a\\b/", "http://a/\r\nB: c"})
    CHECK_THROWS_WITH(http::url(bad), has("Invalid URL"));
  CHECK_THROWS_WITH(http::url("http://me:secret@a/"), has("credentials") && !has("secret"));
}

TEST_CASE("references resolve as in RFC 3986 5.4") {
  const http::url base = "http://a/b/c/d;p?q";
  const std::vector<std::pair<const char*, const char*>> cases{
      {"g", "http://a/b/c/g"},
      {"g/", "http://a/b/c/g/"},
      {"//g", "http://g/"},
      {"?y", "http://a/b/c/d;p?y"},
      {"#s", "http://a/b/c/d;p?q"},
      {"..", "http://a/b/"},
      {"/./g", "http://a/g"},
      {"../../../g", "http://a/g"},
      {"g..", "http://a/b/c/g.."},
      {"https://x:1/y/..", "https://x:1/"},
      {"g?y/../x:z", "http://a/b/c/g?y/../x:z"}};
  for (const auto& [reference, expected] : cases)
    CHECK(base.resolve(reference).to_string() == expected);
  CHECK_THROWS_AS(base.resolve("file:///x"), rondo::error);
}

TEST_CASE("dates are read in three forms and written in one") {
  const std::chrono::sys_seconds moment{std::chrono::seconds(784111777)};
  CHECK(http::format_date(moment) == "Sun, 06 Nov 1994 08:49:37 GMT");
  CHECK(http::format_date(std::chrono::sys_seconds::min()) == "Thu, 01 Jan 1970 00:00:00 GMT");
  CHECK(http::format_date(std::chrono::sys_seconds::max()) == "Fri, 31 Dec 9999 23:59:59 GMT");
  for (const char* text : {"Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT",
                           "Sun Nov  6 08:49:37 1994"})
    CHECK((http::parse_date(text) == moment));
  for (const char* text : {"", "Sun, 31 Nov 1994 08:49:37 GMT", "Sun, 06 Now 1994 08:49:37 GMT",
                           "Sun, 06 Nov 1994 24:49:37 GMT", "Sun, 06 Nov 1994 08:49:37 CET"})
    CHECK(!http::parse_date(text).has_value());
}

TEST_CASE("a target may hold what browsers and curl leave unescaped") {
  CHECK_THAT(as_request(line("GET /find?q=30%+off HTTP/1.1")), has("|/find|q=30%+off|"));
  CHECK_THAT(as_request(line("GET /?q=k\xc3\xb6ln HTTP/1.1")), has("|/|q=k\xc3\xb6ln|"));
  CHECK_THAT(as_request(line("GET /a?b#c?d#e HTTP/1.1")), has("|/a|b|"));
  CHECK_THAT(as_request(line("GET ftp://b/c HTTP/1.1")), has("GET|b|/c||"));
  for (char each = '!'; each <= '~'; ++each) {
    const std::string text(1, each);
    if (each != '#')
      CHECK_THAT(as_request(line("GET /?" + text + " HTTP/1.1")), has("|/|" + text + '|'));
    if (each != '#' && each != '?' && each != '%')
      CHECK_THAT(as_request(line("GET /" + text + " HTTP/1.1")), has("|/" + text + "||"));
  }
  CHECK(http::find_in_query("q=30%+off", "q") == "30% off");
}

TEST_CASE("a sloppy response is read while its framing is clear, but ends its connection") {
  for (const std::size_t most : {SIZE_MAX, std::size_t{1}, std::size_t{5}}) {
    for (const char* head :
         {"HTTP/1.1 200 OK\nContent-Length: 2\n\n", "HTTP/1.1 200 OK\r\nContent-Length: 2\n\r\n",
          "HTTP/1.1  200 OK\r\nContent-Length: 2\r\n\r\n",
          "HTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\n\r\n",
          "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\n",
          "HTTP/1.1 200 OK\r\nNo Token: a\r\nContent-Length: 2\r\n\r\n"})
      CHECK(as_response(head + "ok"s, most) ==
            "200OK|Content-Length: 2\r\n" + std::to_string(std::strlen(head)) + " 0 2 close");
    for (const char* body :
         {"2  \r\nok\r\n0\r\n\r\n", " 2\t;a=\r\nok\r\n0 \r\n\r\n", "2\nok\n0\n\n"}) {
      CHECK(decode_chunks<true>(body, most) == "ok|");
      CHECK(as_chunks(body, most) == said(fault::bad_chunk));
    }
    CHECK(decode_chunks<true>("2 2\r\nok\r\n", most) == said(fault::bad_chunk));
  }
  const auto with = [](const std::string& fields) {
    return as_response("HTTP/1.1 200 OK\r\n" + fields + "\r\n\r\n");
  };
  CHECK_THAT(with("Transfer-Encoding: identity"), has(" 2 0 close"));
  CHECK_THAT(with("Transfer-Encoding: Identity\r\nContent-Length: 2"), has(" 0 2 close"));
  CHECK_THAT(with("A : b\r\nContent-Length: 0"), has("|A: b\r\n") && has(" close"));
  CHECK(with("Content-Length: 2\r\nContent-Length: 3") == said(fault::bad_length));
  CHECK(with("Content-Length: 2, 3") == said(fault::bad_length));
  CHECK(with("Content-Length : 2") == said(fault::bad_field));
}

TEST_CASE("with adds a field that a message has several of, and replaces any other") {
  auto reply = http::response::text("old")
                   .with("Set-Cookie", "a=1")
                   .with("set-cookie", "b=2")
                   .with("Content-Type", "text/csv");
  CHECK(reply.headers().text() ==
        "Set-Cookie: a=1\r\nset-cookie: b=2\r\nContent-Type: text/csv\r\n");
  reply.set_body(std::string("new"));
  CHECK(reply.body() == "new");
  static_assert(!std::is_assignable_v<decltype(reply.body()), std::string>);
  static_assert(
      !std::is_assignable_v<decltype(std::declval<http::request&>().path()), std::string>);
}

TEST_CASE("today's web formats have their media types") {
  CHECK(http::media_type("app.js.map") == "application/json");
  CHECK(http::media_type("site.webmanifest") == "application/manifest+json");
  CHECK(http::media_type("a/Font.TTF") == "font/ttf");
  CHECK(http::media_type("song.ogg") == "audio/ogg");
  CHECK(http::media_type("live.m3u8") == "application/vnd.apple.mpegurl");
  for (const char* name : {"", "map", "a.", "a.zzz", "a.ma", "a.html/b"})
    CHECK(http::media_type(name) == "application/octet-stream");
}
