#pragma once

// What http_server and http2_server share: their flags, and all that goes around `serve`.

#include <chrono>
#include <functional>
#include <optional>
#include <rondo/diagnostics.hpp>
#include <rondo/https.hpp>
#include <rondo/os/graceful_shutdown.hpp>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "listen.hpp"
#include "routes.hpp"

namespace example {

namespace tls = rondo::tls;

inline constexpr const char* site_usage =
    R"(It uses TLS if it is given a certificate and its key in PEM files. The default
address is 127.0.0.1:8080; port 0 picks a free one. SIGTERM drains it for up to the grace period, 30
seconds by default. SIGUSR1 prints its tasks. --stall-ms reports a loop that is blocked for that long.
  /             Hello, World!
  /echo         the request's body, up to 16 MiB
  /sleep?ms=N   answers after a timer
  /busy?ms=N    answers after spinning on the loop's thread
  /pool?ms=N    answers after spinning on a worker thread
  /stream?n=N   the numbers from 0 to N-1, streamed
  /files/NAME   the files in DIR)";

/// Serves `routes` on `listener`, over TLS if there is a context.
using serve_function = rondo::task<> (*)(rondo::tcp_listener& listener,
                                         const std::optional<tls::server_context>& security,
                                         http::router routes);

struct site_settings {
  rondo::endpoint address;
  rondo::delay grace;
  /// 0 for no reports.
  std::chrono::milliseconds stall;
  std::optional<tls::server_context> security;
};

inline rondo::task<> serve_site(serve_function serve, const site_settings& given,
                                http::router routes) {
  std::optional<rondo::stall_detector> detector;
  if (given.stall.count() > 0) detector.emplace(given.stall);
  rondo::dump_tasks_on_signal(SIGUSR1);
  // Before the address is printed, so that whoever reads that may signal at once.
  const rondo::graceful_shutdown shutdown({.grace = given.grace});
  auto listener = listen(given.address);
  co_await shutdown.run(listener, serve(listener, given.security, std::move(routes)));
}

inline std::optional<tls::server_context> take_security(command_line& arguments,
                                                        std::string_view alpn) {
  const auto chain = arguments.option("--cert");
  const auto key = arguments.option("--key");
  if (!chain && !key) return std::nullopt;
  if (!chain || !key) throw std::invalid_argument("--cert and --key go together; try --help");
  return tls::server_context(tls::identity::from_files(*chain, *key), {.alpn = alpn});
}

inline int run_site(command_line& arguments, std::string_view alpn, serve_function serve) {
  const site_settings given{listen_address(arguments, 8080),
                            std::chrono::duration<double>(arguments.number("--grace", 30.0)),
                            std::chrono::milliseconds(arguments.number("--stall-ms", 0, 1)),
                            take_security(arguments, alpn)};
  http::router table = routes();
  if (const auto root = arguments.option("--root"))
    table.get("/files/*", http::static_files(*root));
  arguments.finish();
  rondo::run(serve_site, serve, std::cref(given), std::move(table));
  return 0;
}

}  // namespace example
