// web [MIDDLEWARE-COUNT]: a hello behind middleware, a topic, and a sink for uploads.

#include <cstdio>
#include <functional>
#include <rondo/websocket.hpp>
#include <string>

namespace http = rondo::http;
namespace websocket = rondo::websocket;

namespace {

rondo::task<http::response> pass_on(http::request& request, http::next next) {
  co_return co_await next(request);
}

rondo::task<http::response> hello(http::request& /*request*/) {
  co_return http::response::text("Hello, World!");
}

rondo::task<> talk(websocket::connection& peer, websocket::topic& room) {
  const websocket::subscription membership = room.subscribe(peer);
  while (const auto message = co_await peer.receive()) room.publish(*message);
}

rondo::task<http::response> count_upload(http::request& request) {
  http::multipart_reader parts(request);
  std::size_t size = 0;
  while (http::multipart_part* const part = co_await parts.next())
    while (const rondo::buffer bytes = co_await part->receive()) size += bytes.size();
  co_return http::response::text(std::to_string(size));
}

rondo::task<> serve(int middleware) {
  websocket::topic room;
  http::router routes;
  for (int count = 0; count < middleware; ++count) routes.use(pass_on);
  routes.get("/", hello)
      .get("/room", websocket::route(talk, std::ref(room)))
      .post("/upload", count_upload);
  auto listener = rondo::tcp_listener::bind("127.0.0.1", 0);
  std::printf("listening on %s\n", listener.local_address().to_string().c_str());
  std::fflush(stdout);
  co_await http::serve(listener, routes);
}

}  // namespace

int main(int argc, char** argv) { rondo::run(serve, argc > 1 ? std::stoi(argv[1]) : 0); }
