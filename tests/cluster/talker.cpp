// A cluster with no listener, for cluster_test.py. The file that the argument names says how a
// worker behaves when it starts: "crash", "hang", or anything else to serve.

#include <cstdio>
#include <fstream>
#include <rondo/cluster.hpp>
#include <string>

namespace {

using namespace std::chrono_literals;
namespace cluster = rondo::cluster;

rondo::task<> in_worker(cluster::worker& self, const std::string& script) {
  std::string behaviour;
  std::ifstream(script) >> behaviour;
  if (behaviour == "crash") throw std::runtime_error("told to crash");
  if (behaviour == "hang") co_await self.draining();
  self.ready();
  while (const auto question = co_await self.receive())
    co_await self.send(*question + " from " + std::to_string(self.id()));
}

rondo::task<> in_primary(cluster::primary& self, const std::string& /*script*/) {
  co_await self.start();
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
    const cluster::options options{.workers = 2, .start_timeout = 3s, .start_attempts = 3};
    return cluster::run(options, in_primary, in_worker, std::string(argv[argc - 1]));
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
