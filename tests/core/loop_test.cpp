#include <rondo/pool.hpp>
#include <rondo/sync.hpp>
#include <thread>

#include "plugin.hpp"
#include "support/child.hpp"
#include "support/seccomp.hpp"
#include "support/test.hpp"

namespace {

template <rondo::awaitable T>
void note_phase_after(test::trace& order, T awaited) {
  rondo::spawn(
      [&order](T waiting) -> task<> {
        co_await std::move(waiting);
        order.emplace_back(to_string(rondo::current_phase()));
      },
      std::move(awaited));
}

/// Goes on without suspending until the budget runs out.
task<> spend_budget() {
  rondo::event ready;
  ready.set();
  while (rondo::current_phase() != phase::pending) co_await ready;
}

task<> forever_unrefd(int* destroyed) {
  const test::guard held(*destroyed);
  co_await rondo::sleep(1h).unref();
  FAIL("an unref'd sleep ran at exit");
}

std::string error_on_other_thread(std::invocable auto touch) {
  std::string what;
  std::thread([&] {
    try {
      touch();
    } catch (const rondo::usage_error& misuse) {
      what = misuse.what();
    }
  }).join();
  return what;
}

}  // namespace

VIRTUAL_TEST("an iteration is pending, idle, prepare, poll, check, close, timers") {
  CHECK(rondo::current_phase() == phase::main);
  co_await rondo::sleep(1s);
  test::trace order;
  rondo::timer handle(1h);
  rondo::loop::current().post([&] { order.emplace_back(to_string(rondo::current_phase())); });
  note_phase_after(order, rondo::sleep_until(rondo::now()));
  note_phase_after(order, handle.close());
  note_phase_after(order, rondo::immediate());
  note_phase_after(order, rondo::prepare());
  note_phase_after(order, rondo::idle());
  note_phase_after(order, spend_budget());
  co_await rondo::sleep(1s);
  CHECK(order == test::trace{"pending", "idle", "prepare", "poll", "check", "close", "timers"});
}

VIRTUAL_TEST("waiting for idle keeps poll from blocking; waiting for prepare does not") {
  const auto start = rondo::now();
  const auto other = rondo::spawn([] { return rondo::sleep(1h); });
  for (int round = 0; round < 3; ++round) co_await rondo::idle();
  co_await rondo::prepare();
  CHECK(rondo::now() == start);
  co_await rondo::prepare();
  CHECK(rondo::now() == start + 1h);
  // With nothing else to wait for, the loop must still come round.
  co_await rondo::prepare();
  CHECK(rondo::current_phase() == phase::prepare);
}

LOOP_TEST("a wait that is made in its own phase waits for the next iteration") {
  for (const auto wait : {rondo::idle, rondo::prepare}) {
    test::trace order;
    co_await wait();
    note_phase_after(order, rondo::immediate());
    co_await wait();
    CHECK(order == test::trace{"check"});
  }
}

LOOP_TEST("tasks that never have to wait do not starve a timer") {
  rondo::channel<int> there(0);
  rondo::channel<int> back(0);
  const auto bounce = [](rondo::channel<int> from, rondo::channel<int> to) -> task<> {
    while (const auto ball = co_await from.receive()) co_await to.send(*ball);
  };
  const auto nothing = []() -> task<> { co_return; };
  const auto spin = [&]() -> task<> {
    for (;;) co_await nothing();
  };
  const auto ended = co_await rondo::when_any(bounce(there, back), bounce(back, there), spin(),
                                              rondo::when_all(there.send(1), rondo::sleep(5ms)));
  CHECK(std::get<3>(ended).has_value());
}

TEST_CASE("main that awaits only what keeps nothing alive gets an error that names the wait") {
  int destroyed = 0;
  CHECK_THROWS_WITH(
      rondo::run(forever_unrefd, &destroyed),
      has("an unref'd sleep at") && has("loop_test.cpp:") && has("Nothing keeps the loop alive"));
  CHECK(destroyed == 1);
  const auto deadlock = []() -> task<> {
    const rondo::channel<int> empty(1);
    co_await empty.receive();
  };
  CHECK_THROWS_WITH(rondo::run(deadlock), has("receive from a channel"));
}

TEST_CASE("at the end, tasks that are left unwind, and their clean-up keeps the loop going") {
  int destroyed = 0;
  test::trace order;
  const auto late = [&]() -> task<> {
    order.emplace_back("starts");
    co_await rondo::sleep(1s);
    order.emplace_back("goes on");
  };
  const auto clean_up = [&]() -> task<> {
    co_await rondo::sleep(1s);
    rondo::spawn(late);
  };
  rondo::run({.virtual_time = true}, [&]() -> task<> {
    rondo::spawn([&] { return rondo::finally(forever_unrefd(&destroyed), clean_up); });
    co_return;
  });
  CHECK(destroyed == 1);
  CHECK(order == test::trace{"starts"});
}

TEST_CASE("a shielded task that can never finish is unwound, and named") {
  int destroyed = 0;
  const auto main = [&]() -> task<> {
    rondo::spawn([&] { return rondo::shield(forever_unrefd(&destroyed)); });
    co_return;
  };
  CHECK_THROWS_WITH(rondo::run(main), has("a shielded task can never finish an unref'd sleep"));
  CHECK(destroyed == 1);
}

TEST_CASE("a loop can be stepped, stopped and resumed") {
  rondo::loop host({.virtual_time = true});
  int ticks = 0;
  rondo::spawn([&]() -> task<> {
    const rondo::interval second(1s);
    for (; ticks < 5; co_await second)
      if (++ticks == 3) host.stop();
  });
  CHECK((host.run_nowait() && ticks == 2));
  host.run();
  CHECK((host.alive() && ticks == 3));
  host.run();
  CHECK((!host.alive() && ticks == 5));
}

TEST_CASE("run_once does not go on to wait after a task that was ready") {
  const auto returns_at_once = [](auto becomes_ready) {
    rondo::loop host;
    const auto sleeper = rondo::spawn([] { return rondo::sleep(5s); });
    const auto ready = rondo::spawn(becomes_ready);
    REQUIRE_FALSE(ready.done());
    host.run_once();
    return ready.done() && !sleeper.done();
  };
  CHECK(returns_at_once(rondo::next_tick));
  CHECK(returns_at_once(spend_budget));
  CHECK(returns_at_once(rondo::idle));
  CHECK(returns_at_once([] { return rondo::idle().unref(); }));
  CHECK(returns_at_once(rondo::immediate));
}

TEST_CASE("another thread can post to a loop and stop it") {
  std::vector<int> order;
  std::optional<rondo::remote_loop> remote;
  {
    rondo::loop host;
    remote = host.remote();
    rondo::spawn([] { return rondo::sleep(rondo::forever); });
    std::thread other([&] {
      for (int number = 0; number < 1000; ++number)
        host.post([&order](int value) { order.push_back(value); }, number);
      host.stop();
    });
    host.run();
    other.join();
  }
  CHECK((order.size() == 1000 && std::is_sorted(order.begin(), order.end())));
  CHECK(!remote->post([] { FAIL("the loop has ended"); }));
}

TEST_CASE("using rondo with no loop, or a second loop on a thread, is a clear error") {
  CHECK_THROWS_WITH(rondo::spawn(rondo::immediate), has("no loop is running on this thread"));
  CHECK_THROWS_WITH(rondo::timer(1s), has("no loop is running"));
  CHECK_THROWS_WITH(rondo::current_phase(), has("no loop is running"));
  rondo::run([]() -> task<> {
    CHECK_THROWS_WITH(rondo::run(rondo::immediate), has("already has a loop"));
    CHECK_THROWS_WITH(rondo::loop::current().run(), has("tried to run its own loop"));
    CHECK_THROWS_WITH(rondo::advance_clock(1s), has("needs virtual time"));
    co_return;
  });
}

LOOP_TEST("touching a loop or its handles from another thread is a clear error") {
  rondo::loop& host = rondo::loop::current();
  rondo::timer clock(1h);
  rondo::event flag;
  const rondo::channel<int> queue(1);
  auto running = rondo::spawn(rondo::immediate);
  const auto foreign = has("another thread");
  CHECK_THAT(error_on_other_thread([&] { host.run_nowait(); }), foreign);
  CHECK_THAT(error_on_other_thread([&] { clock.cancel(); }), foreign);
  CHECK_THAT(error_on_other_thread([&] { flag.set(); }), foreign);
  CHECK_THAT(error_on_other_thread([&] { running.cancel(); }), foreign);
  CHECK_THAT(error_on_other_thread([&] { rondo::run([&] { return queue.send(1); }); }), foreign);
  co_await running;
}

TEST_CASE("destroying a handle on another thread aborts with a message") {
  const auto ran = test::in_child([] {
    rondo::run([] { return rondo::blocking([](rondo::timer /*taken*/) {}, rondo::timer(1h)); });
  });
  CHECK(ran.status == 128 + SIGABRT);
  CHECK_THAT(ran.output, has("destroyed on another thread"));
}

LOOP_TEST("shared libraries with hidden visibility have one loop and equal codes") {
  for (const auto plugin : {plugins::first, plugins::second}) {
    const plugin_report report = co_await plugin();
    CHECK(report.host == &rondo::loop::current());
    CHECK(report.timeout == errc::timed_out);
  }
}

TEST_CASE("an embedded loop asks to be run when a task has failed") {
  rondo::loop host;
  rondo::spawn([]() -> task<> {
    throw std::runtime_error("at once");
    co_return;
  });
  CHECK((host.alive() && host.timeout() == 0));
  CHECK_THROWS_WITH(host.run_nowait(), "at once");
}

TEST_CASE("a timeout that was cancelled does not hold up the end of the loop") {
  const auto main = []() -> task<> {
    const rondo::event never;
    rondo::spawn([&] { return rondo::with_timeout(1h, rondo::shield(never)); }).cancel();
    co_await rondo::shield(never);
  };
  const auto ran = test::in_child([&] { rondo::run(main); });
  CHECK_THAT(ran.output, has("Nothing keeps the loop alive"));
}

TEST_CASE("what a posted function throws ends the loop") {
  rondo::loop host;
  host.post([] { throw std::runtime_error("posted"); });
  CHECK_THROWS_WITH(host.run(), "posted");
}

TEST_CASE("a failure that only a loop's destructor meets is logged, whatever its type") {
  const auto ran = test::in_child([] {
    const rondo::loop host;
    host.post([] { throw 7; });  // NOLINT(misc-throw-by-value-catch-by-reference)
  });
  CHECK(ran.status == 0);
  CHECK_THAT(ran.output, has("destroyed with a failure: an exception that is no std::exception"));
}

TEST_CASE("a task that destroys its own loop is stopped with a message") {
  const auto ran = test::in_child([] {
    auto host = std::make_unique<rondo::loop>();
    rondo::spawn([&host]() -> task<> {
      host.reset();
      co_return;
    });
  });
  CHECK(ran.status == 128 + SIGABRT);
  CHECK_THAT(ran.output, has("a loop was destroyed by one of its tasks"));
}

TEST_CASE("a pool that can start no thread says so") {
  const auto ran = test::in_child([] {
    for (const int call : {SYS_clone, SYS_clone3}) test::refuse_call(call, EAGAIN);
    rondo::run([] { return rondo::blocking([] {}); });
  });
  CHECK_THAT(ran.output, has("start a thread for pool rondo-blocking"));
}
