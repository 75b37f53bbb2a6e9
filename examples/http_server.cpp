#include <chrono>
#include <functional>
#include <optional>
#include <rondo/diagnostics.hpp>
#include <rondo/https.hpp>
#include <rondo/os/graceful_shutdown.hpp>
#include <stdexcept>
#include <utility>

#include "support/listen.hpp"
#include "support/routes.hpp"

namespace {

namespace http = rondo::http;
namespace tls = rondo::tls;

constexpr const char* usage =
    R"(usage: http_server [--root DIR] [--cert FILE --key FILE] [--stall-ms N] [--grace SECONDS]
                   [--host HOST] [--port PORT]
An HTTP/1.1 server, over TLS if it is given a certificate and its key in PEM files. The default
address is 127.0.0.1:8080; port 0 picks a free one. SIGTERM drains it for up to the grace period, 30
seconds by default. SIGUSR1 prints its tasks. --stall-ms reports a loop that is blocked for that long.
  /             Hello, World!
  /echo         the request's body, up to 16 MiB
  /sleep?ms=N   answers after a timer
  /busy?ms=N    answers after spinning on the loop's thread
  /pool?ms=N    answers after spinning on a worker thread
  /stream?n=N   the numbers from 0 to N-1, streamed
  /files/NAME   the files in DIR)";

struct settings {
  rondo::endpoint address;
  rondo::delay grace;
  /// 0 for no reports.
  std::chrono::milliseconds stall;
  std::optional<tls::server_context> security;
};

rondo::task<> serve(rondo::tcp_listener& listener, const settings& given, http::router routes) {
  if (given.security) return rondo::https::serve(listener, *given.security, std::move(routes));
  return http::serve(listener, std::move(routes));
}

rondo::task<> http_server(const settings& given, http::router routes) {
  std::optional<rondo::stall_detector> detector;
  if (given.stall.count() > 0) detector.emplace(given.stall);
  rondo::dump_tasks_on_signal(SIGUSR1);
  // Before the address is printed, so that whoever reads that may signal at once.
  const rondo::graceful_shutdown shutdown({.grace = given.grace});
  auto listener = example::listen(given.address);
  co_await shutdown.run(listener, serve(listener, given, std::move(routes)));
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
  const settings given{example::listen_address(arguments, 8080),
                       std::chrono::duration<double>(arguments.number("--grace", 30.0)),
                       std::chrono::milliseconds(arguments.number("--stall-ms", 0, 1)),
                       take_security(arguments)};
  http::router routes = example::routes();
  if (const auto root = arguments.option("--root"))
    routes.get("/files/*", http::static_files(*root));
  arguments.finish();
  rondo::run(http_server, std::cref(given), std::move(routes));
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
