#include "asio_setup.hpp"
// The set-up comes first.
#include <asio/experimental/channel.hpp>

#include "../workload.hpp"

namespace {

using channel = asio::experimental::channel<executor, void(asio::error_code, long)>;

long done = 0;

[[gnu::noinline]] coroutine count_one() {
  ++done;
  co_return;
}

[[gnu::noinline]] asio::awaitable<long, executor> successor(long number) { co_return number + 1; }

coroutine await_all(executor /*host*/) {
  for (long index = 0; index < bench::awaits; ++index) done = co_await successor(done);
}

// Asio queues what is spawned. Letting each run before the next is made keeps its memory recycled.
coroutine spawn_all(executor host) {
  for (long index = 0; index < bench::spawns; ++index) {
    asio::co_spawn(host, count_one(), asio::detached);
    if (index % 16 == 0) co_await asio::post(host, use_coroutine);
  }
}

coroutine keep_yielding(executor host) {
  for (long index = 0; index < bench::yields_each; ++index, ++done)
    co_await asio::post(host, use_coroutine);
}

coroutine produce(channel& numbers) {
  for (long index = 0; index < bench::messages; ++index)
    co_await numbers.async_send(asio::error_code(), index, use_coroutine);
}

coroutine consume(channel& numbers) {
  for (long index = 0; index < bench::messages; ++index) {
    const long number = co_await numbers.async_receive(use_coroutine);
    done += number == done ? 1 : 0;
  }
}

template <coroutine (*Body)(executor), long Tasks, long Expected>
void run_tasks() {
  asio::io_context host(single_thread);
  for (long index = 0; index < Tasks; ++index)
    asio::co_spawn(host.get_executor(), Body(host.get_executor()), asio::detached);
  host.run();
  bench::report(done, Expected);
}

void pass_messages() {
  asio::io_context host(single_thread);
  channel numbers(host.get_executor(), bench::channel_capacity);
  asio::co_spawn(host.get_executor(), produce(numbers), asio::detached);
  asio::co_spawn(host.get_executor(), consume(numbers), asio::detached);
  host.run();
  bench::report(done, bench::messages);
}

}  // namespace

int main(int argc, char** argv) {
  constexpr long yields = bench::yielders * bench::yields_each;
  return bench::main(argc, argv,
                     {{"await", run_tasks<await_all, 1, bench::awaits>},
                      {"spawn", run_tasks<spawn_all, 1, bench::spawns>},
                      {"yield", run_tasks<keep_yielding, bench::yielders, yields>},
                      {"channel", pass_messages}});
}
