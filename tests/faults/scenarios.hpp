#pragma once

#include <array>
#include <csignal>
#include <filesystem>
#include <rondo/diagnostics.hpp>
#include <rondo/http/compress.hpp>
#include <rondo/https.hpp>
#include <rondo/rondo.hpp>
#include <rondo/websocket.hpp>
#include <span>
#include <stdexcept>
#include <string>

#include "support/certificates.hpp"
#include "support/data.hpp"
#include "support/sockets.hpp"

namespace faults {

/// Wrong data, or a hang: what no fault may cause.
class broken_promise : public std::logic_error {
  using logic_error::logic_error;
};

/// A little of one area. It returns if all went well, and otherwise throws what it met.
struct scenario {
  const char* name;
  /// Takes an empty folder.
  rondo::task<> (*run)(const std::filesystem::path& folder);
  bool uses_streams;
};

namespace {

using namespace std::chrono_literals;
namespace fs = rondo::fs;
namespace http = rondo::http;
namespace tls = rondo::tls;
using rondo::task;
using rondo::tcp_stream;

const std::string payload = test::noise(100'000);

void expect(bool holds, const char* what) {
  if (!holds) throw broken_promise(what);
}

void ignore(const std::exception_ptr& /*failure*/) {}

/// A call that ran out of memory may be made again. It must not then skip what it had taken in.
template <std::invocable Call>
std::invoke_result_t<Call> with_a_second_try(Call call) {
  try {
    co_return co_await call();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a handler cannot await.
  }
  co_return co_await call();
}

task<> count_into(rondo::channel<std::string> words, rondo::mutex* turn) {
  for (std::size_t size = 20; size < 24; ++size) {
    const rondo::permit mine = co_await turn->lock();
    std::string word(size, 'x');
    co_await words.send(std::move(word));
  }
  words.close();
}

task<> take_all(rondo::channel<std::string> words) {
  std::size_t size = 20;
  while (const auto word = co_await words.receive()) expect(word->size() == size++, "a message");
  expect(size == 24, "all messages");
}

task<> tasks(const fs::path& /*folder*/) {
  const rondo::loop_monitor monitor;
  rondo::mutex turn;
  const rondo::channel<std::string> words(1);
  co_await rondo::with_group([&](rondo::group& both) {
    both.spawn(count_into, words, &turn);
    both.spawn(take_all, words);
  });
  const rondo::interval ticks(1ms);
  const rondo::event never;
  co_await rondo::when_any(never, ticks, rondo::sleep(1h));
  auto copying = rondo::spawn([] { return rondo::blocking([] { return payload; }); });
  const std::string copy = co_await copying;
  expect(copy == payload, "a pool job's value");
  rondo::thread_channel<std::string> letters(1);
  co_await letters.send(payload);
  const auto letter = co_await letters.receive();
  expect(letter == payload, "a letter");
  rondo::broadcast<std::string> news(2);
  auto listener = news.subscribe();
  news.send(payload);
  const auto item = co_await listener.receive();
  expect(item == payload, "a broadcast");
  const std::string dump = rondo::dump_tasks();
  expect(dump.starts_with("task "), "a dump");
}

/// Every read races a deadline that has passed, so that cancels meet completions.
template <rondo::readable_stream Stream>
task<> expect_payload(Stream& source) {
  std::string_view left = payload;
  while (true) {
    const auto got =
        co_await rondo::as_result(rondo::with_deadline(rondo::now(), rondo::receive(source)));
    if (got.error() == rondo::errc::timed_out) continue;
    if (got->empty()) break;
    expect(left.starts_with(got->view()), "the bytes of a stream");
    left.remove_prefix(got->size());
  }
  if (left.empty()) co_return;
  // Plain TCP cannot tell a peer that failed from one that finished.
  expect(std::same_as<Stream, tcp_stream>, "a secure stream's end");
  throw rondo::error(rondo::errc::unexpected_end, "read the echo");
}

task<> send_three_ways(tcp_stream& sink) {
  const std::string_view all = payload;
  co_await sink.write(all.substr(0, 30'000));
  co_await sink.write(all.substr(30'000, 10'000), all.substr(40'000, 20'000));
  for (std::string_view left = all.substr(60'000); !left.empty();)
    left.remove_prefix(co_await sink.write_some(left));
  co_await sink.shutdown();
}

task<> echo_once(rondo::tcp_listener& listener) {
  tcp_stream client = co_await tcp_stream::connect("localhost", listener.local_address().port());
  co_await rondo::when_all(send_three_ways(client), expect_payload(client));
  listener.close();
}

task<> tcp(const fs::path& /*folder*/) {
  auto listener = test::listen_on_loopback();
  const rondo::serve_options quietly{.on_error = ignore};
  co_await rondo::when_all(rondo::serve(listener, quietly, test::echo), echo_once(listener));
}

const test::certificate site("site", "IP:127.0.0.1");
const tls::server_context server_context(site.identity());
const std::string site_pem = site.pem();
const tls::client_context client_context({.ca_pem = site_pem});

task<> secure_stream(const fs::path& /*folder*/) {
  auto pair = co_await test::connect_pair();
  auto ends =
      co_await rondo::when_all(tls::connect(std::move(pair.client), "127.0.0.1", client_context),
                               tls::accept(std::move(pair.server), server_context));
  auto& [client, server] = ends;
  co_await rondo::when_all(test::write_and_shut_down(client, payload), expect_payload(server),
                           test::write_and_shut_down(server, payload), expect_payload(client));
}

task<> mirror(http::body_writer& body, http::request* asked) {
  co_await rondo::copy(asked->body(), body);
}

http::router routes(const fs::path& folder) {
  http::router table;
  table.get("/files/*", http::static_files(folder))
      .get("/moved", [](http::request&) { return http::response::redirect("/files/large"); })
      .post("/mirror", [](http::request& asked) { return http::response::stream(mirror, &asked); });
  return table;
}

task<> expect_body(task<http::client_response> fetching, std::string_view wanted) {
  http::client_response response = co_await std::move(fetching);
  if (response.status() >= 500) throw std::runtime_error("the server said that it failed");
  if (response.status() != 200) throw broken_promise("status " + std::to_string(response.status()));
  const std::string body = co_await with_a_second_try([&] { return response.body().read_all(); });
  expect(body == wanted, "a body");
}

task<> browse(rondo::tcp_listener& listener, std::string scheme, const fs::path& folder) {
  const std::string origin = scheme + "://" + listener.local_address().to_string();
  const std::string_view small = std::string_view(payload).substr(0, 3000);
  co_await fs::write_file(folder / "large", payload);
  co_await fs::write_file(folder / "small", small);
  {
    const rondo::https::client client(client_context);
    co_await expect_body(client.get(origin + "/files/small"), small);
    co_await expect_body(client.get(origin + "/moved"), payload);
    co_await expect_body(client.post(origin + "/mirror", small, "text/plain"), small);
    fs::file large = co_await fs::open(folder / "large");
    co_await expect_body(
        client.send(http::client_request("POST", origin + "/mirror").with_stream(large)), payload);
  }
  listener.close();
}

task<> plain_http(const fs::path& folder) {
  auto listener = test::listen_on_loopback();
  const http::server_options quietly{.on_error = ignore};
  co_await rondo::when_all(http::serve(listener, quietly, routes(folder)),
                           browse(listener, "http", folder));
}

task<> secure_http(const fs::path& folder) {
  auto listener = test::listen_on_loopback();
  const http::server_options quietly{.on_error = ignore};
  co_await rondo::when_all(rondo::https::serve(listener, server_context, quietly, routes(folder)),
                           browse(listener, "https", folder));
}

task<> broadcast(rondo::websocket::connection& peer, rondo::websocket::topic& room) {
  const auto membership = room.subscribe(peer);
  while (const auto message = co_await peer.receive()) room.publish(*message);
}

task<http::response> show_upload(http::request& asked) {
  http::multipart_reader parts(asked);
  http::multipart_part* const part = co_await parts.next();
  expect(part != nullptr, "a part");
  co_return http::response::text(co_await part->read_all());
}

task<> chat(rondo::tcp_listener& listener) {
  namespace websocket = rondo::websocket;
  const std::string origin = "http://" + listener.local_address().to_string();
  {
    const http::client client({.decode = http::gzip});
    const std::string_view small = std::string_view(payload).substr(0, 3000);
    const std::string form = "--XX\r\nContent-Disposition: form-data; name=a\r\n\r\n" +
                             std::string(small) + "\r\n--XX--";
    co_await expect_body(client.post(origin + "/upload", form, "multipart/form-data; boundary=XX"),
                         small);
    websocket::connection peer = co_await websocket::connect(client, origin);
    for (const std::string_view sent : {small, std::string_view(payload)}) {
      static_cast<void>(co_await rondo::as_result(peer.send_binary(sent)));
      const std::optional<websocket::message> heard = co_await peer.receive();
      expect(heard || peer.status().code > websocket::close_code::normal, "a close code");
      if (!heard) throw std::runtime_error("the server said that it failed");
      expect(heard->data == sent, "a message");
    }
    co_await peer.close();
  }
  listener.close();
}

task<> web(const fs::path& /*folder*/) {
  auto listener = test::listen_on_loopback();
  rondo::websocket::topic room;
  http::router table;
  table.use(http::access_log([](std::string_view) {}))
      .use(http::compress())
      .get("/", rondo::websocket::route(broadcast, std::ref(room)))
      .post("/upload", show_upload);
  const http::server_options quietly{.on_error = ignore};
  co_await rondo::when_all(http::serve(listener, quietly, table), chat(listener));
}

task<> files(const fs::path& folder) {
  fs::watcher changes;
  co_await changes.add(folder);
  co_await fs::write_file(folder / "a", payload);
  const fs::watch_event event = co_await changes.next();
  expect(event.what == fs::change::created, "the first change");
  co_await fs::mkdir(folder / "b" / "c", {.parents = true});
  co_await fs::copy_file(folder / "a", folder / "b" / "copy");
  const std::string copy = co_await fs::read_file(folder / "b" / "copy");
  expect(copy == payload, "a copy");
  co_await fs::replace_file(folder / "a", "new");
  const fs::file_status status = co_await fs::stat(folder / "a");
  expect(status.size == 3, "a replaced file");
  std::size_t count = 0;
  fs::directory entries(folder);
  while (const auto entry = co_await entries.next()) ++count;
  expect(count == 2, "a listing");
  co_await fs::remove_all(folder / "b");
}

task<> processes(const fs::path& /*folder*/) {
  const rondo::captured_output ran = co_await rondo::command("cat").capture({.input = payload});
  expect(ran.status.success() && ran.output == payload, "a child's output");
  static_cast<void>(co_await rondo::command("sleep", "60").spawn());
  const rondo::graceful_shutdown shutdown;
  rondo::signal_watcher signals(SIGUSR2);
  std::raise(SIGUSR2);
  co_await signals;
}

task<> datagrams_and_descriptors(const fs::path& folder) {
  std::string room(16, '\0');
  auto socket = rondo::udp_socket::bind("127.0.0.1", 0);
  co_await socket.send_to("ping", socket.local_address());
  const auto received = co_await socket.receive_from(room);
  expect(room.substr(0, received.size) == "ping", "a datagram");
  auto listener = rondo::unix_listener::bind(folder / "socket");
  rondo::unix_stream client = co_await rondo::unix_stream::connect(folder / "socket");
  rondo::unix_stream server = co_await listener.accept();
  rondo::reader input(server);
  const std::string_view first = std::string_view(payload).substr(0, 1000);
  co_await client.write(first);
  co_await input.peek(first.size());
  const auto ended = co_await rondo::when_all(
      test::write_and_shut_down(client, std::string_view(payload).substr(first.size())),
      with_a_second_try([&] { return input.read_exact(20'000); }));
  expect(std::get<1>(ended) == payload.substr(0, 20'000), "a record");
}

constexpr auto all = std::to_array<scenario>({
    {"tasks", tasks, false},
    {"TCP", tcp, true},
    {"TLS", secure_stream, true},
    {"HTTP", plain_http, true},
    {"HTTPS", secure_http, true},
    {"WebSocket and middleware", web, true},
    {"files", files, false},
    {"processes", processes, false},
    {"UDP and Unix sockets", datagrams_and_descriptors, false},
});

}  // namespace

inline std::span<const scenario> scenarios() { return all; }

}  // namespace faults
