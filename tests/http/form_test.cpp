#include <fstream>
#include <rondo/http.hpp>
#include <rondo/os.hpp>
#include <string>
#include <vector>

#include "support/http2.hpp"

namespace {

using test::trace;

const std::string multipart_type = "multipart/form-data; boundary=XX";

std::string part(const std::string& parameters, const std::string& content) {
  return "--XX\r\nContent-Disposition: form-data; " + parameters + "\r\n\r\n" + content + "\r\n";
}

task<http::response> list_form(http::request& asked) {
  const http::form fields = co_await http::read_form(asked, {.max_parts = 5, .max_part_head = 200});
  std::string text;
  for (const http::form_field& each : fields)
    text += each.name + (each.filename ? '[' + *each.filename + ']' : "") + '=' + each.value + ';';
  co_return http::response::text(text);
}

task<http::response> list_parts(http::request& asked) {
  http::multipart_reader parts(asked, {.max_parts = 5, .max_part_head = 200});
  std::string text;
  while (http::multipart_part* const each = co_await parts.next()) {
    if (each->name() == "skipped") continue;
    const std::string value = co_await each->read_all();
    text +=
        each->name() + (each->filename() ? '[' + *each->filename() + ']' : "") + '=' + value + ';';
  }
  co_return http::response::text(text);
}

/// Gives the status and the body. The server reads `piece` bytes at a time.
task<std::string> post(http::handler answer, std::string type, std::string body,
                       std::size_t piece = SIZE_MAX) {
  auto [near, far] = rondo::memory_stream::pair({.max_read = piece});
  const std::string wire =
      test::request("POST /", "Content-Type: " + type +
                                  "\r\nContent-Length: " + std::to_string(body.size()) + "\r\n") +
      body;
  const http::server_options options{
      .max_body = 1000,
      .on_error = [](const std::exception_ptr& failure) { FAIL_CHECK(test::what_of(failure)); }};
  const auto all =
      co_await rondo::when_all(test::read_to_end(near), test::write_and_shut_down(near, wire),
                               http::serve_connection(std::move(far), options, answer));
  const std::string& response = std::get<0>(all);
  co_return response.substr(9, 4) + response.substr(response.find("\r\n\r\n") + 4);
}

/// What both readers give for a multipart body, however it is split.
task<std::string> post_multipart(std::string body, std::string type = multipart_type) {
  const std::string whole = co_await post(list_form, type, body);
  for (const std::size_t piece : {1U, 2U, 5U, 1000U}) {
    const std::string streamed = co_await post(list_parts, type, body, piece);
    CHECK(streamed == whole);
  }
  co_return whole;
}

}  // namespace

TEST_CASE("cookies are safe by default, and any text comes back as it was set") {
  const auto line = [](const http::cookie& given) {
    return std::string(*http::response().with_cookie(given).headers().get("Set-Cookie"));
  };
  CHECK(line({.name = "a", .value = "b"}) == "a=b; Path=/; HttpOnly; SameSite=Lax");
  CHECK(line({.name = "a",
              .max_age = 1h,
              .path = "/x",
              .domain = "example.org",
              .http_only = false,
              .same_site = http::same_site::none}) ==
        "a=; Max-Age=3600; Path=/x; Domain=example.org; Secure; SameSite=None");
  CHECK(line({.name = "__Host-a", .max_age = -1s}) ==
        "__Host-a=; Max-Age=0; Path=/; Secure; HttpOnly; SameSite=Lax");
  for (const std::string& value : {std::string("a; Secure\r\nX: \"%41\" é,"), test::noise(300)}) {
    const std::string set = line({.name = "id", .value = value});
    http::headers fields;
    const http::request asked("GET", "/", fields.add("Cookie", set.substr(0, set.find(';'))));
    CHECK(asked.cookie("id") == value);
  }
  CHECK_THROWS_WITH(line({.name = "a b"}), has("no token"));
  CHECK_THROWS_WITH(line({.name = "a", .path = "/; Domain=x"}), has("semicolon"));
  CHECK_THROWS_WITH(line({.name = "__Host-a", .path = "/x"}), has("only with the path /"));
  const std::string large(4096, 'x');
  CHECK_THROWS_WITH(line({.name = "a", .value = large}), has("over 4096 bytes"));
  CHECK(http::response()
            .with_cookie({.name = "a"})
            .with_cookie({.name = "b"})
            .headers()
            .get_all("Set-Cookie")
            .size() == 2);
}

TEST_CASE("cookies are read as clients send them") {
  http::headers fields;
  fields.add("cookie", "flag; xa=0;a = 1 ; a=2; q=\"x y\"; pad=YQ==")
      .add("Cookie", "b=100%; empty=");
  const http::request asked("GET", "/", fields);
  CHECK(asked.cookie("a") == "1");
  CHECK(asked.cookie("q") == "x y");
  CHECK(asked.cookie("pad") == "YQ==");
  CHECK(asked.cookie("b") == "100%");
  CHECK(asked.cookie("empty") == "");
  CHECK(!asked.cookie("A"));
  CHECK(!asked.cookie("flag"));
}

VIRTUAL_TEST("a URL-encoded form is decoded, within its limits") {
  const std::string type = "Application/X-WWW-Form-Urlencoded; charset=UTF-8";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"a=1+2&&b=%26%0A&a&=x\r\n", "200 a=1 2;b=&\n;a=;=x;"},
      {"", "200 "},
      {"a&b&c&d&e&f", "413 The form has too many fields\n"},
      {std::string(1001, 'a'), "413 The body is too large\n"}};
  for (const auto& [body, wanted] : cases) {
    const std::string answer = co_await post(list_form, type, body);
    CHECK(answer == wanted);
  }
  const std::string other = co_await post(list_form, "application/json", "{}");
  CHECK(other.starts_with("415 The Content-Type"));

  http::headers fields;
  http::request asked("POST", "/", fields.add("Content-Type", type), "a=1&b=2&a=3");
  const http::form form = co_await http::read_form(asked);
  CHECK(form.get("a") == "1");
  CHECK(form.get_all("a") == trace{"1", "3"});
  CHECK(!form.get("c"));
}

VIRTUAL_TEST("a multipart form is split at its boundaries and nowhere else") {
  const std::string tricky = "\r\n--X\r\r\n-\r\n\r\n--xx--XX\r";
  const std::vector<std::pair<std::string, std::string>> cases{
      {part("name=a", "1") + part("name=\"f\"; filename=\"x.txt\"", tricky) + "--XX--\r\n",
       "200 a=1;f[x.txt]=" + tricky + ';'},
      {"preamble\r\n" + part("name=a", "") +
           "--XX \t\r\ncontent-disposition:form-data;NAME = b\r\n\r\n--XX--epilogue",
       "200 a=;b=;"},
      {"--XX--", "200 "},
      {part("name=a", "1"), "400 A multipart body lacks a boundary line, or has a malformed one\n"},
      {"", "400 A multipart body lacks a boundary line, or has a malformed one\n"},
      {"--XXY\r\n\r\n\r\n--XX--",
       "400 A multipart body lacks a boundary line, or has a malformed one\n"},
      {"--XX\nContent-Disposition: form-data; name=a\n\n1\n--XX--\n",
       "400 A line ends in LF without CR\n"},
      {"--XX\r\n\r\n1\r\n--XX--", "400 A part has a malformed head, or no name\n"},
      {"--XX\r\nno colon\r\n\r\n1\r\n--XX--", "400 A part has a malformed head, or no name\n"},
      {part("name=" + std::string(200, 'a'), "") + "--XX--",
       "413 The head of a part is too large\n"},
      {part("name=a", std::string(1001, 'a')) + "--XX--", "413 The body is too large\n"},
  };
  for (const auto& [body, wanted] : cases) {
    const std::string answer = co_await post_multipart(body);
    CHECK(answer == wanted);
  }
  std::string many;
  for (int count = 0; count < 6; ++count) many += part("name=a", "");
  std::string answer = co_await post_multipart(many + "--XX--");
  CHECK(answer == "413 The form has too many fields\n");
  answer = co_await post_multipart("--a b;c--",
                                   "Multipart/Form-Data; charset=utf-8; Boundary=\"a b;c\"");
  CHECK(answer == "200 ");
  answer = co_await post_multipart("", "multipart/form-data");
  CHECK(answer == "400 Missing or malformed boundary in Content-Type\n");
  answer =
      co_await post(list_parts, multipart_type,
                    part("name=skipped", test::noise(300'000)) + part("name=a", "1") + "--XX--");
  CHECK(answer == "200 a=1;");
}

VIRTUAL_TEST("a file's name stays text, and is never a path") {
  for (const auto& [sent, wanted] :
       {std::pair{R"(filename="../../etc/passwd")", "passwd"},
        {R"(filename="C:\docs\a.txt")", "a.txt"},
        {R"(filename="..")", "__"},
        {R"(filename="a\")", ""},
        {R"(filename="")", ""},
        {R"(filename="<b>; name=x 100%25 é")", "<b>; name=x 100%25 é"},
        {R"(filename="say %22hi%22%0D%0A")", "say \"hi\"__"},
        {R"(filename="say \"hi\".txt")", "say \"hi\".txt"},
        {R"(filename="x"; filename*=utf-8''%C3%A9%00%2Fb%00)", "b_"}}) {
    const std::string answer =
        co_await post_multipart(part(std::string(sent) + "; name=f", "") + "--XX--");
    CHECK(answer == "200 f[" + std::string(wanted) + "]=;");
  }
  CHECK(http::attachment("a\"\r\n é.txt") ==
        "attachment; filename*=UTF-8''a%22%0D%0A%20%C3%A9.txt");
}

LOOP_TEST("forms are read as curl and Node send them") {
  const test::http_server server(list_form);
  const test::scratch_folder folder;
  const std::string name = "a \"b\"; é.txt";
  std::ofstream(folder / "file") << "line\r\n--\r\n";
  const std::string script =
      "const form = new FormData(); form.append('a', '1 & 2');"
      "form.append('f', new Blob(['line\\r\\n--\\r\\n']), '" +
      name +
      "');"
      "fetch('" +
      server.url() +
      "', {method: 'POST', body: form})"
      ".then(r => r.text()).then(t => process.stdout.write(t));";
  const std::string upload = "f=@" + (folder / "file").native() + R"(;filename="a \"b\"; é.txt")";
  const std::vector<rondo::command> senders{
      rondo::command("node", "-e", script),
      rondo::command("curl", "-s", "--noproxy", "*", "-F", "a=1 & 2", "-F", upload, server.url())};
  for (const rondo::command& sender : senders) {
    const rondo::captured_output ran = co_await sender.capture();
    CHECK(ran.output == "a=1 & 2;f[" + name + "]=line\r\n--\r\n;");
  }
}

VIRTUAL_TEST("a read of a part ends when its reader goes, even as bytes arrive") {
  rondo::job<test::outcome> reading;
  rondo::event started;
  rondo::event leave;
  const auto answer = [&](http::request& asked) -> task<http::response> {
    http::multipart_reader parts(asked);
    http::multipart_part* const first = co_await parts.next();
    reading = rondo::spawn([first] { return test::outcome_of(first->read_all()); });
    started.set();
    co_await leave;
    co_return http::response();
  };
  const test::site_client client(answer);
  for (int ticks = 0; ticks < 6; ++ticks) {
    rondo::memory_stream stream = client.connect();
    const std::string start =
        test::request("POST /", "Content-Type: " + multipart_type + "\r\nContent-Length: 999\r\n") +
        part("name=a", "1");
    co_await stream.write(start);
    co_await started;
    co_await stream.write("more");
    for (int count = 0; count < ticks; ++count) co_await rondo::next_tick();
    leave.set();
    const test::outcome ended = co_await reading;
    CHECK(ended.code == errc::closed);
    started.reset();
    leave.reset();
  }
}

VIRTUAL_TEST("a malformed multipart response is not blamed on this server's own client") {
  const http::test_client upstream(test::say_path);
  http::client_response response = co_await upstream.get("/");
  http::multipart_reader parts(response.body(), multipart_type);
  int status = 0;
  try {
    co_await parts.next();
  } catch (const rondo::error&) {
    status = http::status_for(std::current_exception());
  }
  CHECK(status == 500);
}

VIRTUAL_TEST("parts that are read whole count against the server's budget") {
  const test::site_client client(list_parts, {.max_buffered = 1 << 20});
  const std::string large = part("name=a", std::string(600'000, 'x'));
  rondo::memory_stream holder = client.connect();
  const std::string unfinished = test::request("POST /", "Content-Type: " + multipart_type +
                                                             "\r\nContent-Length: 9999999\r\n") +
                                 large;
  co_await holder.write(unfinished);
  const http::client_response refused = co_await client.post("/", large + "--XX--", multipart_type);
  CHECK(refused.status() == 503);
}
