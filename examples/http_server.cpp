#include <optional>
#include <rondo/https.hpp>
#include <stdexcept>
#include <utility>

#include "support/listen.hpp"
#include "support/routes.hpp"

namespace {

namespace http = rondo::http;
namespace tls = rondo::tls;

constexpr const char* usage =
    R"(usage: http_server [--root DIR] [--cert FILE --key FILE] [--host HOST] [--port PORT]
An HTTP/1.1 server, over TLS if it is given a certificate and its key in PEM files. The default
address is 127.0.0.1:8080; port 0 picks a free one.
  /             Hello, World!
  /echo         the request's body, up to 16 MiB
  /sleep?ms=N   answers after a timer
  /busy?ms=N    answers after spinning on the loop's thread
  /pool?ms=N    answers after spinning on a worker thread
  /stream?n=N   the numbers from 0 to N-1, streamed
  /files/NAME   the files in DIR)";

rondo::task<> http_server(rondo::endpoint address, http::router routes,
                          std::optional<tls::server_context> security) {
  auto listener = example::listen(address);
  if (security)
    co_await rondo::https::serve(listener, *security, std::move(routes));
  else
    co_await http::serve(listener, std::move(routes));
}

std::optional<tls::server_context> take_security(example::command_line& arguments) {
  const auto chain = arguments.option("--cert");
  const auto key = arguments.option("--key");
  if (!chain && !key) return std::nullopt;
  if (!chain || !key) throw std::invalid_argument("--cert and --key go together; try --help");
  return tls::server_context(tls::identity::from_files(*chain, *key),
                             {.alpn = "http/1.1,http/1.0"});
}

int start(example::command_line& arguments) {
  const rondo::endpoint address = example::listen_address(arguments, 8080);
  http::router routes = example::routes();
  if (const auto root = arguments.option("--root"))
    routes.get("/files/*", http::static_files(*root));
  const std::optional<tls::server_context> security = take_security(arguments);
  arguments.finish();
  rondo::run(http_server, address, std::move(routes), security);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
