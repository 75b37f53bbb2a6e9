#include <algorithm>
#include <deque>
#include <map>
#include <rondo/pool.hpp>
#include <rondo/sync.hpp>

#include "support/data.hpp"
#include "support/test.hpp"

using rondo::now;
using test::outcome_of;

namespace {

struct numbered_timer final : rondo::detail::timer_entry {
  void on_due() noexcept override {}
  std::uint64_t arming = 0;
};

}  // namespace

TEST_CASE("the timer queue agrees with a sorted map") {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    INFO("seed " << seed);
    test::dice dice(seed);
    const auto queue = std::make_unique<rondo::detail::timer_queue>();
    std::deque<numbered_timer> timers(200);
    std::map<std::pair<rondo::time_point, std::uint64_t>, numbered_timer*> model;
    rondo::time_point clock(rondo::duration(dice.below(1ULL << 50)));
    const auto span = [&] { return rondo::duration(dice.below(2ULL << dice.below(40))); };
    for (std::uint64_t step = 1; step < 5000; ++step) {
      numbered_timer& chosen = timers[dice.below(timers.size())];
      model.erase({chosen.due(), chosen.arming});
      if (dice.below(5) == 0) {
        chosen.disarm();
      } else {
        chosen.arming = step;
        queue->arm(chosen, dice.below(8) == 0 ? clock - span() : clock + span());
        model[{chosen.due(), step}] = &chosen;
      }
      if (dice.below(10) > 0) continue;
      if (!model.empty()) REQUIRE(queue->next_due() <= std::max(clock, model.begin()->first.first));
      queue->begin_pass(clock += span());
      for (; !model.empty() && model.begin()->first.first <= clock; model.erase(model.begin()))
        REQUIRE(queue->pop_due() == model.begin()->second);
      REQUIRE(queue->pop_due() == nullptr);
    }
  }
}

VIRTUAL_TEST("a sleep takes exactly its length, but at least a millisecond") {
  const auto start = now();
  co_await rondo::sleep(1500us);
  CHECK(now() - start == 1500us);
  co_await rondo::sleep(0s);
  co_await rondo::sleep(-1h);
  CHECK(now() - start == 3500us);
  co_await rondo::sleep_until(now() + 7ns);
  co_await rondo::sleep_until(rondo::time_point::min());
  CHECK(now() - start == 3500us + 7ns);
  CHECK(rondo::current_phase() == phase::timers);
  co_await rondo::sleep(std::chrono::milliseconds(1LL << 31));
  CHECK(now() - start == 3500us + 7ns + std::chrono::milliseconds(1LL << 31));
}

LOOP_TEST("no sleep is early on the real clock") {
  for (auto length = 1000us; length < 3ms; length += 130us) {
    const auto start = rondo::clock::now();
    co_await rondo::sleep(length);
    REQUIRE(rondo::clock::now() - start >= length);
  }
}

LOOP_TEST("huge waits wait, and can be cancelled") {
  using hour_point = std::chrono::time_point<rondo::clock, std::chrono::hours>;
  const auto never = [] { return rondo::sleep(rondo::forever); };
  const auto ended = co_await outcome_of(rondo::with_timeout(
      5ms, rondo::when_any(
               rondo::sleep(std::chrono::hours::max()),
               rondo::sleep(std::chrono::milliseconds(1LL << 31)), rondo::sleep(24h * 365 * 250),
               rondo::sleep_until(rondo::time_point::max()), rondo::sleep_until(hour_point::max()),
               rondo::with_timeout(std::chrono::hours::max(), never()),
               rondo::with_deadline(rondo::time_point::max(), never()))));
  CHECK(ended.code == errc::timed_out);
  for (const rondo::delay tiny : {rondo::delay(0s), rondo::delay(-1s)}) {
    const auto timed = co_await rondo::as_result(rondo::with_timeout(tiny, never()));
    CHECK(timed.error() == errc::timed_out);
  }
}

VIRTUAL_TEST("a timeout gives the value, or an error that names the operation") {
  const auto start = now();
  const int value = co_await rondo::with_timeout(2s, test::value_after(1s, 4));
  const auto ended = co_await outcome_of(rondo::with_deadline(start + 3s, rondo::sleep(1h)));
  CHECK((value == 4 && now() - start == 3s));
  CHECK(ended.what == "sleep: Timed out");
  CHECK(ended.code == std::errc::timed_out);
}

VIRTUAL_TEST("an outer timeout is not mistaken for an inner one") {
  const auto inner = []() -> task<> {
    const auto timed = co_await rondo::as_result(
        rondo::with_timeout(2s, rondo::finally(rondo::sleep(1h), rondo::sleep(5s))));
    FAIL("the outer cancellation was swallowed: " << timed.error());
  };
  const auto ended = co_await outcome_of(rondo::with_timeout(1s, inner()));
  CHECK(ended.code == errc::timed_out);
}

VIRTUAL_TEST("a timeout beats a sleep that fell due after it in the same phase") {
  auto timed = rondo::spawn([] { return rondo::with_timeout(1s, rondo::sleep(2s)); });
  rondo::advance_clock(3s);
  const auto ended = co_await rondo::as_result(timed);
  CHECK(ended.error() == errc::timed_out);
}

TEST_CASE("a timeout keeps the loop alive unless it is unref'd") {
  const auto wait = [](bool ref) -> task<bool> {
    const rondo::event never;
    auto timed = rondo::with_timeout(1h, never);
    if (ref) co_return (co_await rondo::as_result(std::move(timed))).error() == errc::timed_out;
    co_return (co_await rondo::as_result(std::move(timed).unref())).has_value();
  };
  CHECK(rondo::run({.virtual_time = true}, wait, true));
  CHECK_THROWS_WITH(rondo::run({.virtual_time = true}, wait, false), has("wait for an event"));
}

VIRTUAL_TEST("a timer is armed when made, keeps one firing, and can be refreshed") {
  const auto start = now();
  rondo::timer alarm(10s);
  co_await rondo::sleep(1min);
  const bool kept = co_await alarm;
  CHECK((kept && now() - start == 1min));
  const auto spent = co_await rondo::as_result(rondo::with_timeout(1min, alarm));
  CHECK(!spent);
  alarm.refresh();
  co_await rondo::sleep(9s);
  alarm.refresh();
  co_await alarm;
  CHECK(now() - start == 2min + 19s);
  alarm.refresh(1s);
  co_await alarm;
  CHECK(now() - start == 2min + 20s);
}

VIRTUAL_TEST("cancelling or destroying a timer gives its waiters false") {
  rondo::timer stopped(1h);
  std::optional<rondo::timer> destroyed(1h);
  const auto wait = [](rondo::timer* awaited) -> task<bool> { co_return co_await *awaited; };
  auto first = rondo::spawn(wait, &stopped);
  auto second = rondo::spawn(wait, &stopped);
  auto third = rondo::spawn(wait, &*destroyed);
  stopped.cancel();
  destroyed.reset();
  stopped.refresh();
  const auto fired = co_await rondo::when_all(first, second, third, stopped);
  CHECK(fired == std::tuple(false, false, false, false));
}

TEST_CASE("a timer keeps the loop alive only while it is ref'd and awaited") {
  rondo::loop host({.virtual_time = true});
  auto alarm = rondo::timer(1h).unref();
  const rondo::interval unawaited(1s);
  const auto waiting = rondo::spawn([&]() -> rondo::timer& { return alarm; });
  CHECK((!alarm.has_ref() && !host.alive()));
  alarm.ref();
  CHECK(host.alive());
  host.run();
  CHECK(waiting.done());
}

VIRTUAL_TEST("an interval drifts as Node's does, unless it is drift-free") {
  for (const auto kind : {rondo::schedule::node, rondo::schedule::drift_free}) {
    const auto start = now();
    const rondo::interval ticker(10s, kind);
    std::vector<long> times;
    for (const auto blocked : {13s, 0s, 35s, 0s}) {
      rondo::advance_clock(blocked);
      co_await ticker;
      times.push_back((now() - start) / 1s);
    }
    const std::vector<long> drifting{13, 23, 58, 68};
    const std::vector<long> steady{13, 20, 55, 60};
    CHECK(times == (kind == rondo::schedule::node ? drifting : steady));
  }
}

VIRTUAL_TEST("virtual time stands still while a pool job is in flight") {
  const auto start = now();
  co_await rondo::with_timeout(1ms, rondo::blocking([] { ::usleep(20'000); }));
  CHECK(now() == start);
}

VIRTUAL_TEST("200,000 sleeps wake in order of deadline") {
  test::dice dice(3);
  int woken = 0;
  int wrong = 0;
  const auto sleeper = [&](rondo::time_point end) -> task<> {
    co_await rondo::sleep_until(end);
    ++(now() == end ? woken : wrong);
  };
  for (int count = 0; count < 200'000; ++count)
    rondo::spawn(sleeper, now() + 1ms * static_cast<int>(dice.below(5000)));
  co_await rondo::sleep(1h);
  CHECK((woken == 200'000 && wrong == 0));
}

TEST_CASE("timers that follow hard on the last one share a wake-up") {
  struct entry final : rondo::detail::timer_entry {
    void on_due() noexcept override {}
  };
  const auto queue = std::make_unique<rondo::detail::timer_queue>();
  const rondo::time_point start(1h);
  entry first;
  entry soon;
  entry later;
  queue->arm(first, start);
  queue->arm(soon, start + 10us);
  queue->arm(later, start + 1ms);
  CHECK(queue->wake_time() == start);
  for (const auto& [due, wake] : {std::pair(&first, start + 250us), {&soon, start + 1ms}}) {
    queue->begin_pass(queue->wake_time());
    CHECK(queue->pop_due() == due);
    CHECK(queue->pop_due() == nullptr);
    CHECK(queue->wake_time() == wake);
  }
}

VIRTUAL_TEST("with_delay begins its task after the pause, and never if it is cancelled first") {
  int begun = 0;
  const auto fallback = [&begun]() -> task<int> {
    ++begun;
    co_return co_await test::value_after(1s, 2);
  };
  const rondo::time_point start = now();
  auto first =
      co_await rondo::when_any(test::value_after(1s, 1), rondo::with_delay(2s, fallback()));
  CHECK((std::get<0>(first) == 1 && begun == 0 && now() == start + 1s));
  auto second =
      co_await rondo::when_any(test::value_after(9s, 1), rondo::with_delay(2s, fallback()));
  CHECK((std::get<1>(second) == 2 && begun == 1 && now() == start + 4s));
  const auto late =
      co_await outcome_of(rondo::with_timeout(2500ms, rondo::with_delay(2s, fallback())));
  CHECK((late.code == errc::timed_out && begun == 2));
  const auto failed = co_await outcome_of(rondo::with_delay(1s, test::fail_after(1s, "broken")));
  CHECK(failed.what == "broken");
}
