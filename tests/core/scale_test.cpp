// Programs that are ordinary, but deep, long or large.

#include <fstream>
#include <rondo/sync.hpp>

#include "support/test.hpp"
#include "support/timing.hpp"

namespace {

/// Checks that it is destroyed before the one that it borrows from.
struct borrower {
  explicit borrower(borrower* outer, long& ended) : lender(outer), count(ended) {
    if (lender != nullptr) ++lender->loans;
  }
  borrower(borrower&&) = delete;
  ~borrower() {
    if (lender != nullptr) --lender->loans;
    count += loans == 0 ? 1 : 0;
  }

  borrower* lender;
  long& count;
  int loans = 0;
};

rondo::generator<int> descend(int depth, borrower* outer, long& ended) {
  borrower own(outer, ended);
  if (depth == 1) co_yield 7;
  if (depth == 0) co_return;
  const auto inner = std::make_unique<rondo::generator<int>>(descend(depth - 1, &own, ended));
  while (const auto value = co_await inner->next()) co_yield *value;
}

task<> wrap(task<> inner, test::guard /*counted*/) { co_await inner; }

const rondo::task_local<test::guard> first_key;
const rondo::task_local<int> second_key;

struct relay_race {
  task<> run_leg(int left) {
    most_alive = std::max(most_alive, made - destroyed);
    if (left < 50'000 && *second_key.get() != left + 1) ++wrong;
    co_await rondo::immediate();
    if (left == 0) co_return done.set();
    ++made;
    const auto pass_on = [this, left]() -> task<> {
      rondo::spawn(&relay_race::run_leg, this, left - 1);
      co_return;
    };
    const auto inner = [&] { return second_key.scope(left, pass_on); };
    co_await first_key.scope(test::guard(destroyed), inner);
  }

  int made = 0;
  int destroyed = 0;
  int most_alive = 0;
  int wrong = 0;
  rondo::event done;
};

task<> spawn_successor(const bool* stop, test::turn_counter* counter, rondo::duration work) {
  test::spin(work);
  ++counter->steps;
  if (!*stop) rondo::spawn(spawn_successor, stop, counter, work);
  co_return;
}

task<> add_successor(const bool* stop, rondo::group* all) {
  if (!*stop) all->spawn(add_successor, stop, all);
  co_return;
}

task<> stop_soon(bool* stop) {
  co_await rondo::sleep(30ms);
  *stop = true;
}

task<> work_a_millisecond(test::turn_counter& counter) {
  test::spin(1ms);
  ++counter.steps;
  co_return;
}

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<std::size_t>(::getpagesize());
}

}  // namespace

VIRTUAL_TEST("a generator that is left at any depth is destroyed innermost first") {
  constexpr int depth = 200'000;
  long ended = 0;
  {
    auto outermost = descend(depth, nullptr, ended);
    const auto value = co_await outermost.next();
    CHECK(value == 7);
  }
  CHECK(ended == depth);
}

TEST_CASE("a long chain of tasks that never began is destroyed") {
  int destroyed = 0;
  {
    task<> chain = test::fail_after(1s, "never");
    for (int link = 0; link < 200'000; ++link)
      chain = wrap(std::move(chain), test::guard(destroyed));
  }
  CHECK(destroyed == 200'000);
}

VIRTUAL_TEST("a task that spawns its successor inside two scopes keeps only the newest values") {
  relay_race race;
  rondo::spawn(&relay_race::run_leg, &race, 50'000);
  co_await race.done;
  co_await rondo::immediate();
  CHECK(race.most_alive <= 3);
  CHECK((race.wrong == 0 && race.destroyed == 50'000));
}

LOOP_TEST("tasks that spawn their successors for ever let timers run") {
  for (const rondo::duration work : {0ms, 1ms}) {
    bool stop = false;
    test::turn_counter counter;
    rondo::spawn(spawn_successor, &stop, &counter, work);
    co_await stop_soon(&stop);
    co_await rondo::immediate();
    co_await rondo::immediate();
    if (work > 0ms) CHECK(counter.most_steps_in_a_turn() < 80);
  }
  for (const std::size_t limit : {1U, 1000U}) {
    bool stop = false;
    const auto begin = [&stop](rondo::group& all) { all.spawn(add_successor, &stop, &all); };
    co_await rondo::when_all(stop_soon(&stop), rondo::with_group({.limit = limit}, begin));
  }
}

LOOP_TEST("steps that never suspend but take time give way within tens of milliseconds") {
  test::turn_counter counter;
  for (int step = 0; step < 200; ++step) co_await work_a_millisecond(counter);
  rondo::event ready;
  ready.set();
  for (; counter.steps < 400; ++counter.steps) {
    test::spin(1ms);
    co_await ready;
  }
  CHECK(counter.most_steps_in_a_turn() < 100);
}

LOOP_TEST("low-priority tasks take turns in order, a few milliseconds in each iteration") {
  test::turn_counter counter;
  std::vector<int> order;
  const auto work = [&](int number) -> task<> {
    co_await rondo::low_priority();
    order.push_back(number);
    co_await work_a_millisecond(counter);
  };
  co_await rondo::with_group([&](rondo::group& all) {
    for (int number = 0; number < 200; ++number) all.spawn(work, number);
  });
  CHECK((order.size() == 200 && std::ranges::is_sorted(order)));
  CHECK(counter.turns >= 4);
}

VIRTUAL_TEST("every child of a group may cancel it, or the job around it, in linear time") {
  struct canceller {
    canceller(rondo::group& all, rondo::job<>& outer) : siblings(all), job(outer) {}
    canceller(canceller&&) = delete;
    ~canceller() {
      siblings.cancel();
      job.cancel();
    }

    rondo::group& siblings;
    rondo::job<>& job;
  };
  rondo::job<> job;
  const auto child = [&job](rondo::group* all) -> task<> {
    const canceller at_the_end(*all, job);
    co_await rondo::sleep(1s);
  };
  const auto spawn_all = [&child](rondo::group& all) {
    for (int count = 0; count < 50'000; ++count) all.spawn(child, &all);
  };
  const rondo::duration start = test::cpu_time();
  job = rondo::spawn([&] { return rondo::with_group(spawn_all); });
  const rondo::duration to_spawn = test::cpu_time() - start;
  co_await test::outcome_of(rondo::with_timeout(1h, job));
  // A quadratic end takes thousands of times as long as the start.
  CHECK(test::cpu_time() - start < 200 * to_spawn);
}

LOOP_TEST("memory goes back to the system after a burst") {
  if (rondo::detail::block_cache::address_sanitizer || test::thread_sanitizer) co_return;
  const std::size_t before = resident_bytes();
  const std::string bytes(60'000, 'x');
  std::vector<rondo::buffer> burst;
  std::vector<std::unique_ptr<std::array<char, 1000>>> survivors;
  for (int count = 0; count < 3000; ++count) {
    burst.emplace_back(bytes);
    if (count % 100 == 99) survivors.push_back(std::make_unique<std::array<char, 1000>>());
  }
  const std::size_t peak = resident_bytes() - before;
  burst.clear();
  for (int tries = 0; tries < 100 && resident_bytes() > before + peak / 4; ++tries)
    co_await rondo::sleep(100ms);
  CHECK(resident_bytes() < before + peak / 4);
}
