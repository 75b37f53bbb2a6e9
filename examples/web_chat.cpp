#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <rondo/http/compress.hpp>
#include <rondo/os/graceful_shutdown.hpp>
#include <rondo/websocket.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/listen.hpp"
#include "web_chat/hub.hpp"
#include "web_chat/memory_store.hpp"
#include "web_chat/page.hpp"
#include "web_chat/postgres_store.hpp"

namespace {

namespace http = rondo::http;
namespace websocket = rondo::websocket;
using namespace std::chrono_literals;

constexpr const char* usage =
    R"(usage: web_chat [--postgres URL] [--timeout SECONDS] [--host HOST] [--port PORT]
A chat for browsers, with rooms and file uploads. The default address is 127.0.0.1:8080; port 0 picks a
free one. History is kept in memory, or with --postgres in that database, which any number of instances
can share. --timeout bounds each query, to 5 seconds by default. SIGTERM drains it.)";

struct user {
  std::string name;
};

rondo::task<http::response> require_user(http::request& request, http::next next) {
  const std::optional<std::string> name = request.cookie("name");
  if (!name) throw http::status_error(401, "Choose a name first");
  request.set(user{chat::checked(name, "name", chat::max_name)});
  return next(request);
}

rondo::task<http::response> set_name(http::request& request) {
  const http::form form = co_await http::read_form(request);
  const std::string name = chat::checked(form.get("name"), "name", chat::max_name);
  co_return http::response(204).with_cookie({.name = "name", .value = name, .max_age = 365 * 24h});
}

rondo::task<http::response> describe_session(http::request& request, chat::store& store) {
  const std::vector<std::string> rooms = co_await store.active_rooms();
  const nlohmann::json session{{"name", request.get<user>()->name}, {"rooms", rooms}};
  co_return http::response::json(session.dump()).with("Cache-Control", "no-store");
}

/// An empty message from the request's user to its room.
chat::message draft_for(const http::request& request) {
  return {.room = chat::checked(request.query("room"), "room", chat::max_name),
          .author = request.get<user>()->name};
}

rondo::task<> take_posts(websocket::connection& peer, chat::store& store, chat::message draft) {
  while (const auto frame = co_await peer.receive()) {
    std::string answer;
    try {
      const chat::post post = chat::parse_post(frame->data);
      draft.text = post.text;
      const chat::message_id id = co_await store.add(draft, post.key, std::string());
      answer = chat::ack_frame(post.key, id);
    } catch (const http::status_error& failure) {
      answer = chat::error_frame(failure);
    }
    co_await peer.send_text(answer);
  }
}

rondo::task<> talk(websocket::connection& peer, chat::store& store, chat::hub& hub) {
  try {
    const chat::message draft = draft_for(peer.request());
    std::optional<chat::message_id> after;
    if (const auto text = peer.request().query("after")) after = chat::parse_id(*text);
    co_await rondo::when_any(hub.feed(peer, draft.room, after), take_posts(peer, store, draft));
  } catch (const http::status_error& failure) {
    // A page cannot read the status of a refused upgrade, but it can read a Close frame.
    using namespace websocket::close_code;
    peer.close(failure.status() == 503 ? try_again_later : policy_violation, failure.what());
  }
}

rondo::task<http::response> upload(http::request& request, chat::store& store) {
  chat::message draft = draft_for(request);
  const std::string key = chat::checked(request.query("key"), "key", chat::max_name);
  http::multipart_reader form(request);
  http::multipart_part* const part = co_await form.next();
  if (part == nullptr) throw http::status_error(400, "The form has no file");
  draft.text = chat::checked(part->filename(), "file name", chat::max_file_name);
  const std::string file = co_await part->read_all(chat::max_file);
  draft.file_size = std::ssize(file);
  const chat::message_id id = co_await store.add(draft, key, file);
  co_return http::response::json(chat::ack_frame(key, id), 201);
}

// In pieces, so that a slow client holds neither a whole file nor a database connection.
rondo::task<> send_file(http::body_writer& body, chat::store* store, chat::message file) {
  constexpr std::int64_t piece_size = 64 << 10;
  for (std::int64_t offset = 0; offset < *file.file_size; offset += piece_size) {
    const std::string piece = co_await store->read_file(file.id, offset, piece_size);
    co_await body.write(piece);
  }
}

rondo::task<http::response> download(http::request& request, chat::store& store) {
  const auto file = co_await store.find_file(chat::parse_id(request.param("id")));
  if (!file) throw http::status_error(404, "There is no such file, or it is no longer kept");
  co_return http::response::stream(send_file, &store, *file)
      .with("Content-Type", "application/octet-stream")
      .with("Content-Length", std::to_string(*file->file_size))
      .with("Content-Disposition", http::attachment(file->text));
}

http::router routes(chat::store& store, chat::hub& hub) {
  const websocket::options limits{.max_message = 32 << 10, .max_backlog = 1 << 20};
  http::router api;
  api.use(require_user)
      .get("/session", describe_session, std::ref(store))
      .get("/live", websocket::route(limits, talk, std::ref(store), std::ref(hub)))
      .post("/files", upload, std::ref(store))
      .get("/files/:id", download, std::ref(store));
  http::router site = chat::page_routes();
  site.use(http::access_log()).use(http::compress()).use(chat::security_headers);
  return site.post("/name", set_name).mount("/api", api);
}

rondo::task<> web_chat(rondo::endpoint address, std::optional<std::string> database,
                       rondo::delay timeout) {
  std::unique_ptr<chat::store> store = std::make_unique<chat::memory_store>();
  if (database) store = co_await chat::postgres_store::open(*database, timeout);
  const chat::message_id last_id = co_await store->last_id();
  chat::hub hub(*store, last_id);
  http::server_options limits;
  limits.max_body = 16 << 10;
  limits.max_buffered = 64 << 20;
  limits.max_connections = 10'000;
  const rondo::graceful_shutdown shutdown({.clean_up = 2s});
  auto listener = example::listen(address);
  co_await rondo::when_any(
      hub.run(), shutdown.run(listener, http::serve(listener, limits, routes(*store, hub))));
}

int start(example::command_line& arguments) {
  const rondo::endpoint address = example::listen_address(arguments, 8080);
  const std::optional<std::string> database = arguments.option("--postgres");
  if (database && database->empty()) throw std::invalid_argument("--postgres needs a value");
  const rondo::delay timeout =
      std::chrono::duration<double>(arguments.number("--timeout", 5.0, 0.001));
  arguments.finish();
  rondo::run(web_chat, address, database, timeout);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
