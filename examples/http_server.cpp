#include <rondo/http.hpp>

#include "support/listen.hpp"
#include "support/routes.hpp"

namespace {

constexpr const char* usage = R"(usage: http_server [--host HOST] [--port PORT]
An HTTP/1.1 server. The default is 127.0.0.1:8080; port 0 picks a free one.
  /             Hello, World!
  /echo         the request's body, up to 16 MiB
  /sleep?ms=N   answers after a timer
  /busy?ms=N    answers after spinning on the loop's thread
  /pool?ms=N    answers after spinning on a worker thread
  /stream?n=N   the numbers from 0 to N-1, streamed)";

rondo::task<> http_server(rondo::endpoint address) {
  auto listener = example::listen(address);
  co_await rondo::http::serve(listener, example::routes());
}

int start(example::command_line& arguments) {
  const rondo::endpoint address = example::listen_address(arguments, 8080);
  arguments.finish();
  rondo::run(http_server, address);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
