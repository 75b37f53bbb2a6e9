
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <map>
#include <memory>
#include <optional>
#include <rondo/sim.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "simulation/store.hpp"
#include "support/command_line.hpp"

namespace {

constexpr const char* usage =
    R"(usage: simulation [--seed N] [--seeds COUNT] [--bug NAME] [--clients COUNT] [--trace]
Runs a key-value store with a backup, and clients that retry, through a simulated minute of
partitions and crashes. It checks that no acknowledged write is lost, and that none is applied twice.
--seeds tries that many from --seed, which is 1 by default. --bug plants no-sync or blind-retry for
the checks to find. --trace prints every event. The last line is a digest of the events.)";

using namespace std::chrono_literals;
namespace sim = rondo::sim;
using example::bug;

/// The values that were acknowledged, by key. It is outside the world, so no crash touches it.
using ledger = std::map<std::string, std::vector<std::string>>;

struct settings {
  bug planted;
  int clients;
};

rondo::task<> run_client(std::string name, rondo::time_point end,
                         std::shared_ptr<ledger> promised) {
  example::line_client primary("primary");
  for (int number = 1; rondo::now() < end; ++number) {
    const std::string key = "key" + std::to_string(sim::random().below(4));
    const std::string request = "ADD " + name + ' ' + std::to_string(number) + ' ' + key;
    while (true) {
      const auto answer = co_await primary.ask(request, 2s);
      if (answer == "OK") break;
      co_await rondo::sleep(sim::random().between(500ms, 1s));
    }
    (*promised)[key].push_back(name + '-' + std::to_string(number));
    co_await rondo::sleep(sim::random().between(1ms, 3s));
  }
}

/// The first two of `hosts` are the stores.
rondo::task<> break_things(sim::world& world, std::vector<sim::host*> hosts,
                           rondo::time_point end) {
  sim::random_source& luck = world.random();
  while (rondo::now() < end) {
    co_await rondo::sleep(luck.between(1s, 6s));
    sim::host& primary = *hosts[0];
    sim::host& other = *hosts[1 + luck.below(hosts.size() - 1)];
    const rondo::duration length = luck.between(100ms, 3s);
    const std::uint64_t fault = luck.below(6);
    if (fault < 3) {
      co_await hosts[luck.below(2)]->crash_and_restart(length);
    } else if (fault == 3) {
      world.reset_connections(primary, other);
    } else {
      fault == 4 ? world.partition(primary, other) : world.partition_one_way(primary, other);
      co_await rondo::sleep(length);
      world.heal();
    }
  }
}

rondo::task<> check_store(std::string host, const ledger& promised) {
  example::line_client store(host);
  for (const auto& [key, acknowledged] : promised) {
    std::optional<std::string> answer = co_await store.ask("GET " + key, 5s);
    while (!answer) {
      co_await rondo::sleep(1s);
      answer = co_await store.ask("GET " + key, 5s);
    }
    std::map<std::string_view, int> counts;
    for (std::string_view rest = *answer; !rest.empty();) ++counts[example::take_word(rest)];
    for (const std::string& value : acknowledged) {
      if (counts[value] == 0)
        throw std::runtime_error(host + " lost the acknowledged write " + value);
      if (counts[value] > 1)
        throw std::runtime_error(host + " applied the write " + value + " twice");
    }
  }
}

rondo::task<> scenario(sim::world& world, const settings& given) {
  const rondo::time_point end = rondo::now() + 1min;
  const auto promised = std::make_shared<ledger>();
  std::vector<sim::host*> hosts{
      &world.start("primary", example::run_store, "backup", given.planted),
      &world.start("backup", example::run_store, "", given.planted)};
  for (int number = 1; number <= given.clients; ++number) {
    const std::string name = "client" + std::to_string(number);
    hosts.push_back(&world.start(name, run_client, name, end, promised));
  }
  co_await break_things(world, hosts, end);
  for (std::size_t client = 2; client < hosts.size(); ++client) co_await *hosts[client];
  for (const char* const store : {"primary", "backup"}) co_await check_store(store, *promised);
}

bug take_bug(example::command_line& arguments) {
  const auto name = arguments.option("--bug");
  if (!name) return bug::none;
  if (name == "no-sync") return bug::no_sync;
  if (name == "blind-retry") return bug::blind_retry;
  throw std::invalid_argument("--bug cannot be \"" + *name + "\"; try no-sync or blind-retry");
}

int start(example::command_line& arguments) {
  const sim::options options{.seed = arguments.number<std::uint64_t>("--seed", 1),
                             .disk = {.latency = 1ms, .jitter = 60ms},
                             .trace = arguments.flag("--trace")};
  const auto count = arguments.number<std::uint64_t>("--seeds", 1, 1);
  const settings given{take_bug(arguments), arguments.number("--clients", 3, 1, 200)};
  arguments.finish();
  try {
    const sim::report ran = sim::run_seeds(options, count, scenario, given);
    std::printf("passed, with %" PRIu64 " events\ndigest %016" PRIx64 "\n", ran.events, ran.digest);
    return 0;
  } catch (const sim::failure& failed) {
    std::printf("%s\ndigest %016" PRIx64 "\n", failed.what(), failed.run.digest);
    return 1;
  }
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
