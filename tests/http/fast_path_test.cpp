// The shortcuts that a server takes must change nothing that a client sees.

#include <sys/mman.h>

#include <fstream>
#include <rondo/fs.hpp>
#include <rondo/io.hpp>

#include "faults/faults.hpp"
#include "support/data.hpp"
#include "support/http.hpp"

namespace {

task<std::string> fetch_often(http::client client, std::string url) {
  std::string body;
  for (int round = 0; round < 4; ++round) {
    http::client_response answer = co_await client.get(url);
    const std::string latest = co_await answer.body().read_all();
    if (round > 0) CHECK(latest == body);
    body = latest;
  }
  co_return body;
}

task<> copy_body(http::body_writer& out, http::client_response answer) {
  co_await rondo::copy(answer.body(), out);
}

task<http::response> pass_through(http::request& asked, const http::client& client,
                                  const std::string& origin) {
  http::client_response answer = co_await client.get(origin);
  const std::uint64_t length = answer.body().length().value_or(0);
  http::response reply = http::response::stream(copy_body, std::move(answer));
  if (asked.path() == "/sized") reply.headers().add("Content-Length", std::to_string(length));
  co_return reply;
}

task<> answer_with(rondo::tcp_listener* listener, std::string wire, int times) {
  rondo::tcp_stream peer = co_await listener->accept();
  for (; times > 0; --times) {
    co_await test::read_through(peer, "\r\n\r\n");
    co_await peer.write(wire);
  }
}

task<http::response> say_if_whole(http::request& asked) {
  const std::optional<rondo::buffer> whole = asked.body().try_read_all();
  if (whole) co_return http::response::text("whole " + std::string(whole->view()));
  asked.send_interim(102);
  const std::string late = co_await asked.body().read_all();
  co_return http::response::text("late " + late);
}

}  // namespace

LOOP_TEST("a file that is asked for again and again is never stale, and is not left open") {
  const test::scratch_folder folder;
  const test::scratch_folder outside;
  std::filesystem::create_directory(folder / "sub");
  const std::filesystem::path name = folder / "sub/page";
  std::ofstream(name) << "first";
  const test::http_server server(http::static_files(folder.path()));
  const http::client client;
  const auto fetch = [&] { return fetch_often(client, server.url("/sub/page")); };
  test::trace seen;
  seen.push_back(co_await fetch());

  // Later writes to a mapped page change no time stamp.
  const rondo::unique_fd opened(::open(name.c_str(), O_RDWR | O_CLOEXEC));
  auto* const mapped =
      static_cast<char*>(::mmap(nullptr, 5, PROT_WRITE, MAP_SHARED, opened.get(), 0));
  for (const char letter : {'F', 'W'}) {
    *mapped = letter;
    seen.push_back(co_await fetch());
  }
  ::munmap(mapped, 5);
  std::ofstream(folder / "next") << "other";
  std::filesystem::rename(folder / "next", name);
  seen.push_back(co_await fetch());
  co_await rondo::sleep(30ms);
  const std::size_t at_rest = test::open_descriptors();
  seen.push_back(co_await fetch());
  std::filesystem::rename(folder / "sub", outside / "sub");
  std::filesystem::create_symlink(outside / "sub", folder / "sub");
  seen.push_back(co_await fetch());
  co_await rondo::sleep(30ms);
  CHECK(seen == test::trace{"first", "First", "Wirst", "other", "other", "Not Found\n"});
  CHECK(test::open_descriptors() == at_rest);
}

LOOP_TEST("a body is spliced from one connection to another, which both stay in step") {
  const std::string bytes = test::noise(12 << 20);
  const std::string chunk = "600000\r\n" + bytes.substr(0, 6 << 20) + "\r\n600000\r\n" +
                            bytes.substr(6 << 20) + "\r\n0\r\n\r\n";
  for (const bool is_chunked : {false, true}) {
    auto listener = test::listen_on_loopback();
    const std::string wire = is_chunked
                                 ? "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk
                                 : test::ok(bytes);
    auto origin = rondo::spawn(answer_with, &listener, wire, 2);
    const test::http_server proxy(http::handler(pass_through, http::client(),
                                                "http://" + listener.local_address().to_string()));
    const http::client client;
    faults::so_far = {};
    for (const char* const path : {is_chunked ? "/" : "/sized", "/"}) {
      http::client_response answer = co_await client.get(proxy.url(path));
      const bool same = co_await answer.body().read_all() == bytes;
      CHECK(same);
    }
    CHECK(faults::so_far.spliced_bytes > 0);
    CHECK(proxy.stats().accepted == 1);
    co_await origin;
  }
}

LOOP_TEST("try_read_all gives a body that has all come, and leaves any other alone") {
  const test::http_server server(say_if_whole);
  const std::string head = test::request("POST /", "Content-Length: 4\r\n");
  rondo::tcp_stream client = co_await server.connect();
  const std::string wire = head + "abcd" + head + "ef";
  co_await client.write(wire);
  const std::string early = co_await test::read_through(client, "Processing\r\n\r\n");
  co_await client.write("gh");
  const std::string late = co_await test::read_through(client, "efgh");
  CHECK(early.starts_with(test::ok("whole abcd")));
  CHECK(late == test::ok("late efgh"));
}

LOOP_TEST("a client that asked for the close is not lingered for, unless it has sent more") {
  const test::http_server server(test::say_path);
  for (const char* const extra : {"", "junk"}) {
    rondo::tcp_stream client = co_await server.connect();
    const std::string wire = test::request("GET /a", "Connection: close\r\n") + extra;
    co_await client.write(wire);
    const std::string answer = co_await test::read_to_end(client);
    co_await rondo::immediate();
    CHECK(test::plain(answer) == test::ok("/a", "Connection: close\r\n"));
    CHECK(server.stats().active == (*extra == '\0' ? 0U : 1U));
  }
}

LOOP_TEST("a quick close does not destroy an earlier response that is still on its way") {
  const test::http_server server([](http::request& asked) {
    return http::response::text(std::string(asked.path() == "/big" ? 60'000 : 1, 'x'));
  });
  rondo::tcp_stream client = co_await server.connect();
  client.set_receive_buffer_size(2048);
  for (const std::string& wire :
       {test::request("GET /big"), test::request("GET /", "Connection: close\r\n"),
        std::string("\r\n")}) {
    co_await client.write(wire);
    co_await rondo::sleep(10ms);
  }
  const std::string all = co_await test::read_to_end(client);
  CHECK(std::ranges::count(all, 'x') > 60'000);
  CHECK(all.ends_with("\r\n\r\nx"));
}

LOOP_TEST("a client that turns slow is timed by its progress, whatever backlog it was given") {
  const test::scratch_folder folder;
  constexpr std::size_t size = 4 << 20;
  std::ofstream(folder / "big") << std::string(size, 'x');
  const test::http_server server(http::static_files(folder.path()), {.write_timeout = 500ms});
  rondo::tcp_stream client = co_await server.connect();
  client.set_receive_buffer_size(64 << 10);
  const std::string wire =
      test::request("GET /big") + test::request("GET /big", "Connection: close\r\n");
  co_await client.write(wire);
  // About the end of the first file, 1 MiB takes longer than the timeout, and 256 KiB much less.
  std::size_t total = 0;
  while (const rondo::buffer bytes = co_await client.receive()) {
    total += bytes.size();
    if (total > size - (2 << 20) && total < size)
      co_await rondo::sleep(std::chrono::nanoseconds(650 * bytes.size()));
  }
  CHECK(total > 2 * size);
  CHECK(server.stats().disconnects == 0);
}

TEST_CASE("erasing, setting and finding fields agree with a list of them") {
  const std::array<std::string, 8> names{"A", "a", "Ab", "B", "Content-Type", "TE", "Ba", "x-1"};
  test::dice random(3);
  http::headers fields;
  std::vector<std::pair<std::string, std::string>> model;
  for (int step = 0; step < 5000; ++step) {
    const std::string& name = names.at(random.below(names.size()));
    const auto is_it = [&name](const auto& each) {
      return ::strcasecmp(each.first.c_str(), name.c_str()) == 0;
    };
    const std::string value = random.below(4) == 0 ? "" : "A: " + std::to_string(step);
    const std::size_t action = random.below(4);
    if (action < 2) std::erase_if(model, is_it);
    if (action > 0) model.emplace_back(name, value);
    action == 0   ? fields.erase(name)
    : action == 1 ? fields.set(name, value)
                  : fields.add(name, value);
    std::string expected;
    for (const auto& each : model) expected += each.first + ": " + each.second + "\r\n";
    REQUIRE(fields.text() == expected);
    const auto first = std::ranges::find_if(model, is_it);
    REQUIRE(fields.get(name).value_or("none") == (first != model.end() ? first->second : "none"));
    REQUIRE(std::cmp_equal(fields.get_all(name).size(), std::ranges::count_if(model, is_it)));
  }
}
