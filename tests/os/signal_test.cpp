#include <atomic>
#include <future>
#include <latch>
#include <rondo/os.hpp>
#include <rondo/sync.hpp>
#include <thread>

#include "support/child.hpp"
#include "support/test.hpp"

using rondo::signal_watcher;
using test::outcome_of;

namespace {

std::atomic<int> own_handler_calls = 0;
void own_handler(int /*signal*/) { ++own_handler_calls; }

task<int> wait_for(const signal_watcher& watcher) { co_return co_await watcher; }

}  // namespace

LOOP_TEST("a watcher gets a signal that lands on a thread that was started before it") {
  std::latch watching(1);
  std::jthread earlier([&watching] {
    watching.wait();
    std::raise(SIGTERM);
  });
  const signal_watcher watcher(SIGTERM);
  auto waiting = rondo::spawn([&]() -> task<int> {
    const int number = co_await watcher;
    CHECK(rondo::current_phase() == phase::poll);
    co_return number;
  });
  watching.count_down();
  const int number = co_await waiting;
  CHECK(number == SIGTERM);
}

LOOP_TEST("a signal from another process wakes an idle loop") {
  const signal_watcher watcher(SIGHUP);
  const auto both =
      co_await rondo::when_all(watcher.next(), rondo::command::shell("kill -HUP $PPID").run());
  CHECK(std::get<0>(both) == SIGHUP);
}

LOOP_TEST("signals are kept between awaits, and a flood of one hides no other") {
  const signal_watcher watcher(SIGUSR1, SIGUSR2);
  for (int count = 0; count < 1000; ++count) std::raise(SIGUSR1);
  std::raise(SIGUSR2);
  std::vector<int> seen;
  while (seen.size() < 1001) seen.push_back(co_await watcher);
  const auto extra = co_await outcome_of(rondo::with_timeout(1ms, watcher.next()));
  CHECK(std::count(seen.begin(), seen.end(), SIGUSR1) == 1000);
  CHECK(seen[1] == SIGUSR2);
  CHECK(extra.what == "wait for SIGUSR1 or SIGUSR2: Timed out");
}

LOOP_TEST("a signal that races a cancellation is seen exactly once") {
  signal_watcher watcher(SIGUSR1);
  for (int round = 0; round < 100; ++round) {
    auto waiting = rondo::spawn(wait_for, std::cref(watcher));
    if (round % 2 == 0) co_await rondo::immediate();
    if (round % 3 == 0) waiting.cancel();
    std::raise(SIGUSR1);
    waiting.cancel();
    const auto won = co_await rondo::as_result(waiting);
    if (!won) co_await watcher;
  }
  auto waiting = rondo::spawn([&] { return outcome_of(watcher.next()); });
  watcher.close();
  const auto ended = co_await waiting;
  CHECK(ended.code == errc::closed);
}

TEST_CASE("every watcher gets the signal, whichever loop it is on") {
  std::latch watching(3);
  const auto watch_twice = [&watching]() -> task<int> {
    const signal_watcher first(SIGUSR1);
    const signal_watcher second(SIGUSR1, SIGUSR2);
    watching.count_down();
    const auto both = co_await rondo::when_all(first.next(), second.next());
    co_return std::get<0>(both) + std::get<1>(both);
  };
  std::array<std::future<int>, 3> loops;
  for (auto& each : loops)
    each = std::async(std::launch::async, [&] { return rondo::run(watch_twice); });
  watching.wait();
  std::raise(SIGUSR1);
  for (auto& each : loops) CHECK(each.get() == 2 * SIGUSR1);
}

TEST_CASE("watchers may come and go while signals arrive on another thread") {
  const signal_watcher lasting(SIGUSR1);
  std::jthread churn([](const std::stop_token& stop) {
    while (!stop.stop_requested()) const signal_watcher brief(SIGUSR1);
  });
  const int seen = rondo::run([&]() -> task<int> {
    int count = 0;
    for (int round = 0; round < 5000; ++round) {
      std::raise(SIGUSR1);
      count += co_await lasting == SIGUSR1 ? 1 : 0;
    }
    co_return count;
  });
  CHECK(seen == 5000);
}

TEST_CASE("the earlier disposition comes back with the last watcher's end") {
  const auto original = std::signal(SIGUSR1, own_handler);
  own_handler_calls = 0;
  signal_watcher first(SIGUSR1);
  signal_watcher second(SIGUSR1);
  first.close();
  first.close();
  std::raise(SIGUSR1);
  CHECK(own_handler_calls == 0);
  second = {};
  std::raise(SIGUSR1);
  CHECK(own_handler_calls == 1);
  CHECK(std::signal(SIGUSR1, original) == own_handler);
}

TEST_CASE("an unref'd watcher does not keep the loop alive") {
  const signal_watcher watcher = signal_watcher(SIGUSR1).unref();
  CHECK_THROWS_WITH(rondo::run(wait_for, std::cref(watcher)), has("wait for SIGUSR1"));
}

TEST_CASE("a signal that cannot be watched is refused by name") {
  CHECK_THROWS_WITH(signal_watcher(SIGUSR1, SIGKILL), "watch SIGKILL: Invalid argument");
  CHECK_THROWS_WITH(signal_watcher(SIGSEGV), "watch SIGSEGV: Invalid argument");
  CHECK_THROWS_WITH(signal_watcher(1000), "watch signal 1000: Invalid argument");
  CHECK(signal_watcher(SIGRTMAX).is_open());
  CHECK(std::signal(SIGUSR1, SIG_DFL) == SIG_DFL);
}

LOOP_TEST("a forked child neither swallows signals nor kills its parent's children") {
  signal_watcher watcher(SIGUSR1);
  rondo::child_process sleeper = co_await rondo::command("sleep", "600").spawn();
  const auto ended = test::in_child([&] {
    sleeper = {};
    std::raise(SIGUSR1);
  });
  CHECK(ended.status == 128 + SIGUSR1);
  sleeper.kill();
  const rondo::exit_status status = co_await sleeper.wait();
  CHECK(status.signal == SIGTERM);
}
