// A server with 200 routes, each with a parameter.

#include <cstdio>
#include <rondo/http.hpp>
#include <string>

namespace http = rondo::http;

namespace {

rondo::task<http::response> show(http::request& request) {
  co_return http::response::text(request.param("id"));
}

rondo::task<> serve() {
  http::router routes;
  for (int number = 1; number <= 200; ++number)
    routes.get("/api/resource" + std::to_string(number) + "/:id", show);
  auto listener = rondo::tcp_listener::bind("127.0.0.1", 0);
  std::printf("listening on %s\n", listener.local_address().to_string().c_str());
  std::fflush(stdout);
  co_await http::serve(listener, routes);
}

}  // namespace

int main() { rondo::run(serve); }
