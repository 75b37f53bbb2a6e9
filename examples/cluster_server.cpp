#include <unistd.h>

#include <chrono>
#include <rondo/cluster.hpp>
#include <rondo/diagnostics.hpp>
#include <rondo/http.hpp>
#include <stdexcept>
#include <string>

#include "support/listen.hpp"
#include "support/routes.hpp"

namespace {

constexpr const char* usage =
    R"(usage: cluster_server [--workers N] [--grace SECONDS] [--stuck SECONDS] [--host HOST] [--port PORT]
http_server's routes on N worker processes, by default one for each core. SIGHUP reloads; SIGTERM
drains for up to the grace period. A worker whose loop is stuck is replaced. Both limits are 30
seconds by default, and the address is 127.0.0.1:8080.
  /pid       the worker's process id
  /fail      answers 500 and throws from a background task, so the worker drains and is replaced
  /metrics   the worker's metrics, for Prometheus
  /tasks     the worker's tasks)";

namespace cluster = rondo::cluster;
namespace http = rondo::http;

rondo::task<> go_wrong() {
  co_await rondo::next_tick();
  throw std::runtime_error("a background task failed, as /fail asked");
}

rondo::task<http::response> fail(http::request& /*request*/) {
  rondo::spawn(go_wrong);
  co_return http::response(500, "failing\n", "text/plain");
}

rondo::task<http::response> pid(http::request& /*request*/) {
  co_return http::response::text(std::to_string(::getpid()));
}

rondo::task<http::response> tasks(http::request& /*request*/) {
  co_return http::response::text(rondo::dump_tasks());
}

rondo::task<> in_worker(cluster::worker& self, const rondo::endpoint& /*address*/) {
  rondo::loop_monitor monitor;
  const auto metrics = [&monitor](http::request& /*request*/) -> rondo::task<http::response> {
    co_return http::response(200, to_prometheus(monitor.metrics()), "text/plain; version=0.0.4");
  };
  http::router routes = example::routes();
  routes.get("/pid", pid).any("/fail", fail).get("/metrics", metrics).get("/tasks", tasks);
  self.ready();
  co_await http::serve(self.listener(), std::move(routes));
}

// The workers of a primary that was killed hold its port until they have noticed.
rondo::task<rondo::tcp_listener> open_listener_patiently(const rondo::endpoint& address) {
  for (int tries_left = 50;; --tries_left) {
    try {
      co_return example::open_listener(address);
    } catch (const rondo::error& failure) {
      if (failure.code() != std::errc::address_in_use || tries_left == 0) throw;
    }
    co_await rondo::sleep(std::chrono::milliseconds(10));
  }
}

rondo::task<> in_primary(cluster::primary& self, const rondo::endpoint& address) {
  rondo::tcp_listener listener = co_await open_listener_patiently(address);
  const rondo::socket_address bound = listener.local_address();
  self.share(std::move(listener));
  co_await self.start();
  example::announce(bound);
}

int start(example::command_line& arguments) {
  using seconds = std::chrono::duration<double>;
  const rondo::endpoint address = example::listen_address(arguments, 8080);
  const cluster::options options{.workers = arguments.number<std::size_t>("--workers", 0, 1, 1024),
                                 .grace = seconds(arguments.number("--grace", 30.0)),
                                 .stuck_timeout = seconds(arguments.number("--stuck", 30.0, 0.1))};
  arguments.finish();
  return cluster::run(options, in_primary, in_worker, address);
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
