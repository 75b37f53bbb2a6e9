#include <array>
#include <chrono>
#include <rondo/rondo.hpp>
#include <string>
#include <thread>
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

[[gnu::noinline]] task<long> successor(long number) { co_return number + 1; }

task<> await_all() {
  for (long index = 0; index < bench::awaits; ++index) done = co_await successor(done);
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

void send_numbers(const rondo::thread_channel<long>& numbers) {
  for (long index = 0; index < bench::thread_messages && numbers.blocking_send(index);) ++index;
  numbers.close();
}

task<> consume_from_thread() {
  const rondo::thread_channel<long> numbers(bench::channel_capacity);
  const std::jthread producer(send_numbers, numbers);
  while (const auto number = co_await numbers.receive()) done += *number == done ? 1 : 0;
}

task<> keep_statting() {
  const rondo::fs::path name = bench::small_file();
  for (long left = bench::stats; left > 0; --left) {
    const rondo::fs::file_status status = co_await rondo::fs::stat(name);
    done += status.size == bench::small_file_size ? 1 : 0;
  }
}

task<> keep_reading_whole() {
  const rondo::fs::path name = bench::small_file();
  for (long left = bench::whole_files; left > 0; --left) {
    const std::string bytes = co_await rondo::fs::read_file(name);
    done += bytes.size() == bench::small_file_size ? 1 : 0;
  }
}

task<> keep_writing() {
  const auto ends = bench::socket_to_thread(bench::discard_input);
  auto near = rondo::unix_stream::adopt(rondo::unique_fd(ends.first));
  for (; done < bench::small_writes; ++done) co_await near.write(bench::small_write);
}

task<> read_lines() {
  const auto ends = bench::socket_to_thread(bench::write_lines);
  auto near = rondo::unix_stream::adopt(rondo::unique_fd(ends.first));
  rondo::reader input(near);
  while (const auto line = co_await input.read_line())
    done += line->size() == bench::line_size ? 1 : 0;
}

task<> bounce_datagram() {
  auto socket = rondo::udp_socket::bind("127.0.0.1", 0);
  const rondo::socket_address self = socket.local_address();
  std::array<char, bench::datagram_size> bytes{};
  for (long left = bench::datagrams; left > 0; --left) {
    co_await socket.send_to(bytes, self);
    const auto received = co_await socket.receive_from(bytes);
    done += received.size == bytes.size() ? 1 : 0;
  }
}

task<> sleep_under(int frames) {
  if (frames > 1) co_return co_await sleep_under(frames - 1);
  co_await rondo::sleep(1h);
}

task<> keep_cancelling() {
  for (long left = bench::cancellations; left > 0; --left) {
    rondo::job<> sleeper = rondo::spawn(sleep_under, 5);
    sleeper.cancel();
    co_await rondo::immediate();
    done += sleeper.done() ? 1 : 0;
  }
}

task<> keep_racing() {
  for (; done < bench::cancellations; ++done)
    co_await rondo::when_any(rondo::next_tick(), sleep_under(1));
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
                      {"thread-channel", run_tasks<consume_from_thread, 1, bench::thread_messages>},
                      {"cancel", run_tasks<keep_cancelling, 1, bench::cancellations>},
                      {"race", run_tasks<keep_racing, 1, bench::cancellations>},
                      {"stat", run_tasks<keep_statting, 1, bench::stats>},
                      {"read-file", run_tasks<keep_reading_whole, 1, bench::whole_files>},
                      {"unix-write", run_tasks<keep_writing, 1, bench::small_writes>},
                      {"read-line", run_tasks<read_lines, 1, bench::lines>},
                      {"udp", run_tasks<bounce_datagram, 1, bench::datagrams>},
                      {"file", read_all}});
}
