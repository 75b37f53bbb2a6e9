// A cluster with no listener, for cluster_test.py. The file that the argument names says how the
// processes behave when they start.

#include <cstdio>
#include <fstream>
#include <rondo/cluster.hpp>
#include <string>

namespace {

using namespace std::chrono_literals;
namespace cluster = rondo::cluster;

std::string behaviour_in(const std::string& script) {
  std::string behaviour;
  std::ifstream(script) >> behaviour;
  return behaviour;
}

void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

rondo::task<> fail() {
  throw std::runtime_error("refused");
  co_return;
}

rondo::task<> catch_two_failures() {
  try {
    co_await rondo::when_all(rondo::shield(fail()), rondo::shield(fail()));
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it is dealt with.
  }
}

rondo::task<> send_farewells(cluster::worker& self) {
  co_await self.draining();
  for (int count = 0; count < 50; ++count) co_await self.send("farewell");
}

rondo::task<> count_farewells(cluster::primary& self) {
  say("started");
  for (int count = 0; count < 100; ++count) {
    co_await self.receive();
    co_await rondo::sleep(2ms);
  }
  say("received 100");
}

// The workers read nothing until they are sent SIGUSR1.
rondo::task<> broadcast_to_the_slow(cluster::primary& self) {
  const std::string large(1 << 20, 'x');
  const auto first = co_await rondo::as_result(rondo::with_timeout(20ms, self.broadcast(large)));
  say(first.error().message());
  co_await self.broadcast("later");
  for (int later = 0; later < 2;) {
    const cluster::message answer = co_await self.receive();
    later += answer.bytes.starts_with("later") ? 1 : 0;
  }
  say("delivered");
}

rondo::task<> in_worker(cluster::worker& self, const std::string& script) {
  const std::string behaviour = behaviour_in(script);
  rondo::signal_watcher go(SIGUSR1);
  constexpr uid_t nobody = 65534;
  if (behaviour == "setuid" && ::setuid(nobody) != 0) throw std::runtime_error("setuid");
  if (behaviour == "catch") co_await catch_two_failures();
  if (behaviour == "crash") throw std::runtime_error("told to crash");
  if (behaviour == "hang") co_await self.draining();
  self.ready();
  if (behaviour == "farewell") co_await send_farewells(self);
  if (behaviour == "slow") co_await go;
  if (behaviour == "linger") {
    co_await rondo::sleep(20ms);
    self.drain();
    co_await rondo::sleep(1h);
  }
  while (const auto question = co_await self.receive())
    co_await self.send(*question + " from " + std::to_string(self.id()));
}

rondo::task<> in_primary(cluster::primary& self, const std::string& script) {
  const std::string behaviour = behaviour_in(script);
  co_await self.start();
  if (behaviour == "catch") co_await catch_two_failures();
  if (behaviour == "farewell") co_return co_await count_farewells(self);
  if (behaviour == "slow") co_return co_await broadcast_to_the_slow(self);
  if (behaviour == "linger") co_return;
  for (const std::string& question : {std::string(), std::string(4 << 20, '\n')}) {
    co_await self.broadcast(question);
    for (std::size_t left = self.workers().size(); left > 0; --left) {
      const cluster::message answer = co_await self.receive();
      if (answer.bytes != question + " from " + std::to_string(answer.from))
        throw std::runtime_error("a wrong answer");
    }
  }
  const bool to_nobody = co_await self.send(99, "anyone?");
  const std::string oversized(cluster::max_message + 1, 'x');
  const auto refused = co_await rondo::as_result(self.send(self.workers().at(0), oversized));
  std::printf("%zu answered; %d; %s\n", self.workers().size(), to_nobody,
              refused.error().message().c_str());
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const cluster::options options{
        .workers = 2, .start_timeout = 3s, .stuck_timeout = 2s, .start_attempts = 3};
    return cluster::run(options, in_primary, in_worker, std::string(argv[argc - 1]));
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
