// The first program of docs/http.md. It is here to be compiled against the clock.

#include <rondo/http.hpp>

namespace http = rondo::http;

namespace {

rondo::task<http::response> hello(http::request& /*request*/) {
  co_return http::response::text("Hello, World!");
}

}  // namespace

int main() {
  rondo::run([]() -> rondo::task<> {
    auto listener = rondo::tcp_listener::bind("127.0.0.1", 8080);
    co_await http::serve(listener, hello);
  });
}
