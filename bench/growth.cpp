// growth [FEATURE]: times each feature at a usual size and at ten times that. It fails if a unit of
// the larger costs over four times as much, which cache misses alone do not explain.

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <rondo/http.hpp>
#include <rondo/http/compress.hpp>
#include <rondo/rondo.hpp>
#include <rondo/websocket.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "workload.hpp"

namespace {

using namespace std::chrono_literals;
namespace fs = rondo::fs;
namespace http = rondo::http;
namespace websocket = rondo::websocket;
using rondo::task;
using std::size_t;

void require(bool holds) {
  if (!holds) throw std::logic_error("a feature gave a wrong result");
}

std::string numbered(size_t count, const std::string& before, const std::string& after) {
  std::string text;
  for (size_t index = 0; index < count; ++index) text += before + std::to_string(index) + after;
  return text;
}

// Tasks and their primitives.

task<> yield_once() { co_await rondo::immediate(); }
task<> sleep_long() { co_await rondo::sleep(1h); }

task<> wait_for_all(size_t count) {
  std::vector<task<>> tasks;
  while (tasks.size() < count) tasks.push_back(yield_once());
  co_await rondo::when_all(tasks);
}

task<> run_limited_group(size_t count) {
  co_await rondo::with_group({.limit = 16}, [count](rondo::group& all) {
    for (size_t index = 0; index < count; ++index) all.spawn(yield_once);
  });
}

task<> cancel_group(size_t count) {
  co_await rondo::with_group([count](rondo::group& all) {
    for (size_t index = 0; index < count; ++index) all.spawn(sleep_long);
    all.cancel();
  });
}

task<> hold_lock(rondo::mutex* shared) {
  const rondo::permit held = co_await shared->lock();
  co_await rondo::next_tick();
}

task<> contend(size_t count) {
  rondo::mutex shared;
  co_await rondo::with_group([&](rondo::group& all) {
    for (size_t index = 0; index < count; ++index) all.spawn(hold_lock, &shared);
  });
}

task<> hear_once(rondo::broadcast<int> news) {
  auto subscription = news.subscribe();
  const auto item = co_await subscription.receive();
  require(item == 1);
}

task<> send_to_many(size_t count) {
  const rondo::broadcast<int> news(16);
  co_await rondo::with_group([&](rondo::group& all) {
    for (size_t index = 0; index < count; ++index) all.spawn(hear_once, news);
    news.send(1);
  });
}

rondo::generator<size_t> count_to(size_t count) {
  for (size_t index = 0; index < count; ++index) co_yield index;
}

task<> generate(size_t count) {
  auto numbers = count_to(count);
  while (const auto number = co_await numbers.next()) --count;
  require(count == 0);
}

task<> time_out_never(size_t count) {
  for (size_t index = 0; index < count; ++index)
    co_await rondo::with_timeout(1min, rondo::next_tick());
}

// Streams, files and processes.

task<> write_small(size_t count) {
  const auto ends = bench::socket_to_thread(bench::discard_input);
  auto near = rondo::unix_stream::adopt(rondo::unique_fd(ends.first));
  rondo::writer output(near);
  for (size_t index = 0; index < count; ++index) co_await output.write(bench::small_write);
  co_await output.flush();
}

task<> read_long_record(size_t kib) {
  auto ends = rondo::memory_stream::pair({.max_read = 1000});
  rondo::reader input(ends.second, SIZE_MAX);
  const std::string text = std::string(kib << 10, '\r') + "\r\n\r\n";
  const auto got = co_await rondo::when_all(ends.first.write(text), input.read_until("\r\n\r\n"));
  require(std::get<1>(got)->size() == kib << 10);
}

task<> list_folder(size_t count) {
  const fs::path folder = co_await fs::make_temp_directory("./growth-");
  for (size_t index = 0; index < count; ++index) std::ofstream(folder / std::to_string(index)) << 1;
  bench::restart_clock();
  fs::directory entries(folder);
  while (const auto entry = co_await entries.next()) --count;
  require(count == 0);
  const double listed_at = bench::cpu_seconds();
  co_await fs::remove_all(folder);
  bench::started_at += bench::cpu_seconds() - listed_at;
}

task<> write_and_read_file(size_t kib) {
  const std::string bytes(kib << 10, 'x');
  const fs::temp_file made = co_await fs::make_temp_file("./growth-");
  co_await fs::write_file(made.path, bytes);
  const std::string back = co_await fs::read_file(made.path);
  require(back.size() == bytes.size());
  co_await fs::remove(made.path);
}

task<> run_true() {
  rondo::command program("true");
  const rondo::exit_status status = co_await program.run();
  require(status.code == 0);
}

task<> run_children(size_t count) {
  co_await rondo::with_group([count](rondo::group& all) {
    for (size_t index = 0; index < count; ++index) all.spawn(run_true);
  });
}

// HTTP and WebSocket, with both ends in this process and on loopback.

using exchange = task<> (*)(const http::client&, const std::string& url, size_t);

task<> with_server(http::handler answer, exchange ask, size_t count) {
  auto listener = rondo::tcp_listener::bind("127.0.0.1", 0);
  const std::string url = "http://" + listener.local_address().to_string() + "/";
  const http::client client({.max_body = SIZE_MAX, .decode = http::gzip});
  const http::server_options roomy{.max_body = SIZE_MAX};
  co_await rondo::when_any(http::serve(listener, roomy, answer), ask(client, url, count));
}

task<> get_kib(const http::client& client, const std::string& url, size_t kib) {
  http::client_response answer = co_await client.get(url + "?" + std::to_string(kib));
  size_t total = 0;
  while (const rondo::buffer bytes = co_await answer.body().receive()) total += bytes.size();
  require(total == kib << 10);
}

size_t asked_bytes(const http::request& asked) {
  return std::stoul(std::string(asked.query_string())) << 10;
}

http::response whole_text(http::request& asked) {
  return http::response::text(std::string(asked_bytes(asked), 'x'));
}

task<> write_pieces(http::body_writer& body) {
  for (size_t left = asked_bytes(body.request()); left > 0; left -= bench::small_write.size())
    co_await body.write(bench::small_write);
}

http::response streamed_text(http::request& /*asked*/) {
  return http::response::stream(write_pieces);
}

task<> download_whole(size_t kib) { return with_server(whole_text, get_kib, kib); }
task<> download_pieces(size_t kib) { return with_server(streamed_text, get_kib, kib); }

task<> download_compressed(size_t kib) {
  http::router site;
  site.use(http::compress()).get("/", whole_text);
  return with_server(site, get_kib, kib);
}

task<> post(const http::client& client, const std::string& url, std::string body, size_t expected) {
  auto asking = client.post(url, std::move(body), "application/x-www-form-urlencoded");
  http::client_response answer = co_await asking;
  const std::string said = co_await answer.body().read_all();
  require(said == std::to_string(expected));
}

task<http::response> count_bytes(http::request& asked) {
  const std::string body = co_await asked.body().read_all();
  co_return http::response::text(std::to_string(body.size()));
}

task<> upload(size_t kib) {
  const auto ask = [](const http::client& client, const std::string& url, size_t size) {
    return post(client, url, std::string(size << 10, 'x'), size << 10);
  };
  return with_server(count_bytes, ask, kib);
}

task<> echo_messages(websocket::connection& peer) {
  while (const auto message = co_await peer.receive()) co_await peer.send_binary(message->data);
}

task<> bounce_message(const http::client& client, const std::string& url, size_t kib) {
  websocket::connection server = co_await websocket::connect(client, "ws" + url.substr(4));
  const std::string bytes(kib << 10, 'x');
  for (int round = 0; round < 20; ++round) {
    co_await server.send_binary(bytes);
    const auto answer = co_await server.receive();
    require(answer->data.size() == bytes.size());
  }
  co_await server.close();
}

task<> bounce_messages(size_t kib) {
  return with_server(websocket::route(echo_messages), bounce_message, kib);
}

task<> get_from_origins(size_t count) {
  const http::test_client client([](http::request& /*asked*/) { return http::response(204); }, {},
                                 {.max_connections = count});
  for (size_t index = 0; index < 2 * count; ++index) {
    const http::url url = "http://host" + std::to_string(index % count) + ".test/";
    const http::client_response answer = co_await client.get(url);
    require(answer.ok());
  }
}

task<> filter_fields(size_t count) {
  const std::string text =
      "Connection: " + numbered(count, "y", ",") + "\r\n" + numbered(count, "x", ": 1\r\n");
  require(http::end_to_end(http::headers_view(text)).contains("x0"));
  co_return;
}

task<> parse_long_query(size_t count) {
  require(http::parse_query(numbered(count, "name%20", "=some+value&")).size() == count);
  co_return;
}

task<> route_among(size_t count) {
  http::router routes;
  for (size_t index = 0; index < count; ++index)
    routes.get("/" + std::to_string(index) + "/:id", whole_text);
  for (size_t index = 0; index < count; ++index) {
    http::request asked("GET", "/" + std::to_string(index) + "/a?0");
    const http::response answer = co_await routes(asked);
    require(answer.status() == 200);
  }
}

struct feature {
  std::string_view name;
  const char* unit;
  size_t usual;
  task<> (*run)(size_t);
};

// Sizes stay under 32 MiB, above which glibc maps each block afresh and every page faults.
constexpr auto features = std::to_array<feature>({
    {"when_all", "task", 10'000, wait_for_all},
    {"limited-group", "task", 10'000, run_limited_group},
    {"cancelled-group", "task", 3000, cancel_group},
    {"mutex", "waiter", 10'000, contend},
    {"broadcast", "subscriber", 10'000, send_to_many},
    {"generator", "value", 100'000, generate},
    {"with_timeout", "await", 100'000, time_out_never},
    {"writer", "16 bytes", 100'000, write_small},
    {"read_until", "KiB", 200, read_long_record},
    {"directory", "entry", 500, list_folder},
    {"whole-file", "KiB", 2000, write_and_read_file},
    {"children", "process", 20, run_children},
    {"whole-response", "KiB", 2000, download_whole},
    {"streamed-response", "KiB", 1000, download_pieces},
    {"compress", "KiB", 1000, download_compressed},
    {"upload", "KiB", 2000, upload},
    {"websocket", "20 KiB", 100, bounce_messages},
    {"origins", "origin", 1000, get_from_origins},
    {"end_to_end", "field", 3000, filter_fields},
    {"query", "parameter", 10'000, parse_long_query},
    {"router", "route", 2000, route_among},
});

/// The least CPU nanoseconds per unit of three runs.
double cost_of(const feature& timed, size_t size) {
  double least = 1e18;
  for (int round = 0; round < 3; ++round) {
    rondo::run([&] {
      bench::restart_clock();
      return timed.run(size);
    });
    least = std::min(least, (bench::cpu_seconds() - bench::started_at) * 1e9);
  }
  return least / static_cast<double>(size);
}

}  // namespace

int main(int argc, char** argv) {
  bool is_linear = true;
  for (const feature& each : features) {
    if (argc > 1 && each.name != argv[1]) continue;
    const double usual = cost_of(each, each.usual);
    const double larger = cost_of(each, 10 * each.usual);
    std::printf("%-18s ns per %-10s %9.1f at %6zu, %9.1f at ten times that\n",
                std::string(each.name).c_str(), each.unit, usual, each.usual, larger);
    is_linear = is_linear && larger < 4 * usual;
  }
  return is_linear ? EXIT_SUCCESS : EXIT_FAILURE;
}
