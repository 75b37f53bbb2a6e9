#include <array>
#include <chrono>
#include <rondo/rondo.hpp>
#include <vector>

#include "workload.hpp"

namespace {

using namespace std::chrono_literals;
using rondo::task;

long done = 0;

[[gnu::noinline]] task<> count_one() {
  ++done;
  co_return;
}

task<> await_all() {
  for (long index = 0; index < bench::awaits; ++index) co_await count_one();
}

task<> spawn_all() {
  for (long index = 0; index < bench::spawns; ++index) rondo::spawn(count_one);
  co_return;
}

task<> keep_yielding() {
  for (long index = 0; index < bench::yields_each; ++index, ++done) co_await rondo::immediate();
}

task<> produce(rondo::channel<long> numbers) {
  for (long index = 0; index < bench::messages; ++index) co_await numbers.send(index);
  numbers.close();
}

task<> consume() {
  const rondo::channel<long> numbers(bench::channel_capacity);
  rondo::spawn(produce, numbers);
  while (const auto number = co_await numbers.receive()) done += *number == done ? 1 : 0;
}

task<> sleep_once(long index) {
  co_await rondo::sleep(std::chrono::milliseconds(bench::sleep_ms(index)));
  ++done;
}

task<> keep_submitting(long /*index*/) {
  for (long left = bench::pool_jobs / bench::jobs_in_flight; left > 0; --left, ++done)
    co_await rondo::blocking([] {});
}

task<> keep_reading(rondo::fs::file* source) {
  std::array<char, bench::block_size> block;
  for (long left = bench::file_reads / bench::reads_in_flight; left > 0; --left) {
    const std::size_t at = bench::scatter(done, bench::file_blocks) * block.size();
    const std::size_t count = co_await source->read_at(block, at);
    done += count == block.size() ? 1 : 0;
  }
}

/// Runs `count` tasks at once, which should do `expected` operations between them.
void measure(long count, std::invocable<long> auto body, long expected) {
  rondo::loop host;
  for (long index = 0; index < count; ++index) rondo::spawn(body, index);
  host.run();
  bench::report(done, expected);
}

template <task<> (*Body)(), long Tasks, long Expected>
void run_tasks() {
  measure(Tasks, [](long /*index*/) { return Body(); }, Expected);
}

template <long Count>
void sleep_all() {
  measure(Count, sleep_once, Count);
}

template <std::size_t Count>
void refresh_all() {
  const rondo::loop host;
  std::vector<rondo::timer> timers;
  timers.reserve(Count);
  while (timers.size() < Count) timers.emplace_back(30s);
  bench::restart_clock();
  for (; done < bench::refreshes; ++done) timers[bench::scatter(done, Count)].refresh();
  bench::report(done, bench::refreshes);
}

void submit_all() { measure(bench::jobs_in_flight, keep_submitting, bench::pool_jobs); }

void read_all() {
  auto source = rondo::fs::file::adopt(rondo::unique_fd(bench::cached_file()));
  bench::restart_clock();
  measure(
      bench::reads_in_flight, [&](long /*index*/) { return keep_reading(&source); },
      bench::file_reads);
}

}  // namespace

int main(int argc, char** argv) {
  constexpr long yields = bench::yielders * bench::yields_each;
  return bench::main(argc, argv,
                     {{"await", run_tasks<await_all, 1, bench::awaits>},
                      {"spawn", run_tasks<spawn_all, 1, bench::spawns>},
                      {"yield", run_tasks<keep_yielding, bench::yielders, yields>},
                      {"channel", run_tasks<consume, 1, bench::messages>},
                      {"sleep-100k", sleep_all<100'000>},
                      {"sleep", sleep_all<1'000'000>},
                      {"refresh", refresh_all<100'000>},
                      {"refresh-1m", refresh_all<1'000'000>},
                      {"pool", submit_all},
                      {"file", read_all}});
}
