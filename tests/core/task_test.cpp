#include <cstring>
#include <memory>
#include <rondo/pool.hpp>
#include <rondo/sync.hpp>
#include <thread>

#include "support/child.hpp"
#include "support/test.hpp"

using test::outcome_of;

namespace {

task<int> at_once(int value) { co_return value; }

task<int> chain(int depth, rondo::delay at_bottom) {
  if (depth == 0) co_return co_await test::value_after(at_bottom, 0);
  co_return 1 + co_await chain(depth - 1, at_bottom);
}

task<int> chain_of_timeouts(int depth, rondo::delay at_bottom) {
  if (depth == 0) co_return co_await test::value_after(at_bottom, 0);
  co_return 1 + co_await rondo::with_timeout(24h, chain_of_timeouts(depth - 1, at_bottom));
}

task<int> chain_of_jobs(int depth) {
  if (depth == 0) co_return 0;
  co_return 1 + co_await rondo::spawn(chain_of_jobs, depth - 1);
}

rondo::generator<int> count_slowly(int limit, int* destroyed) {
  const test::guard held(*destroyed);
  for (int number = 0; number < limit; ++number) {
    co_await rondo::sleep(1s);
    co_yield number;
  }
  if (limit == 1) throw std::runtime_error("only one");
}

const rondo::task_local<std::string> request_id;

task<> note_request(test::trace* seen) {
  co_await rondo::sleep(1s);
  seen->push_back(request_id.get() != nullptr ? *request_id.get() : "none");
}

struct resumed_by_thread : std::suspend_always {
  explicit resumed_by_thread(std::thread& into) : thread(&into) {}
  void await_suspend(std::coroutine_handle<> waiting) const {
    *thread = std::thread([waiting] { waiting.resume(); });
  }
  [[nodiscard]] int await_resume() const { return 5; }
  std::thread* thread;
};

}  // namespace

TEST_CASE("run passes arguments and returns the value, even one that only moves") {
  const auto pass = [](std::unique_ptr<int> given) -> task<std::unique_ptr<int>> {
    co_await rondo::immediate();
    co_return given;
  };
  CHECK(*rondo::run(pass, std::make_unique<int>(4)) == 4);
  CHECK_THROWS_WITH(rondo::run(test::fail_after, 1ms, "from main"), "from main");
}

VIRTUAL_TEST("a task runs only when awaited, and only once") {
  bool ran = false;
  const auto body = [&]() -> task<> {
    ran = true;
    co_return;
  };
  task<> lazy = body();
  CHECK(!ran);
  co_await lazy;
  CHECK(ran);
  const auto again = co_await outcome_of(std::move(lazy));
  CHECK_THAT(again.what, has("a task was awaited twice"));

  auto nap = rondo::sleep(1s);
  co_await nap;
  const auto twice = co_await outcome_of(std::move(nap));
  CHECK_THAT(twice.what, has("an operation was awaited twice"));
}

VIRTUAL_TEST("a million awaits that finish at once use a bounded stack") {
  int sum = 0;
  for (int count = 0; count < 1'000'000; ++count) sum += co_await at_once(1);
  CHECK(sum == 1'000'000);
}

VIRTUAL_TEST("chains 100,000 deep finish, and are cancelled, on a bounded stack") {
  const int direct = co_await chain(100'000, 1s);
  const int timed = co_await chain_of_timeouts(100'000, 1s);
  const int spawned = co_await chain_of_jobs(100'000);
  CHECK((direct == 100'000 && timed == 100'000 && spawned == 100'000));
  for (const auto deep : {chain, chain_of_timeouts}) {
    const auto ended = co_await outcome_of(rondo::with_timeout(1s, deep(100'000, 1h)));
    CHECK(ended.code == errc::timed_out);
  }
}

VIRTUAL_TEST("spawn runs at once, and its awaiter resumes from the tick queue") {
  test::trace order;
  auto child = rondo::spawn([&]() -> task<int> {
    order.emplace_back("child starts");
    co_await rondo::sleep(1s);
    rondo::spawn([&]() -> task<> {
      co_await rondo::next_tick();
      order.emplace_back("earlier tick");
    });
    co_return 3;
  });
  order.emplace_back("parent");
  const int value = co_await child;
  CHECK(value == 3);
  CHECK(order == test::trace{"child starts", "parent", "earlier tick"});
  const auto again = co_await outcome_of(std::move(child));
  CHECK_THAT(again.what, has("awaited twice"));
}

VIRTUAL_TEST("every call that takes a closure keeps it as long as its task") {
  const std::string text(100, 'x');
  int intact = 0;
  const auto make = [&] {
    return [copy = text, &text, &intact](auto&&... /*extra*/) -> task<> {
      co_await rondo::sleep(1s);
      intact += copy == text ? 1 : 0;
    };
  };
  auto spawned = rondo::spawn(make());
  // The calls that are made to be awaited take only a named lambda on g++ 12. It is gone by the
  // await.
  std::optional named = make();
  auto grouped = rondo::with_group(*named);
  auto in_group = rondo::with_group([&](rondo::group& children) { children.spawn(make()); });
  auto in_domain = rondo::with_domain([](const std::exception_ptr&) {}, *named);
  auto scoped = request_id.scope("id", *named);
  auto cleaned = rondo::finally(rondo::immediate(), *named);
  named.reset();
  rondo::loop::current().post(make());
  co_await rondo::when_all(spawned, std::move(grouped), std::move(in_group), std::move(in_domain),
                           std::move(scoped), std::move(cleaned), rondo::sleep(2s));
  CHECK(intact == 7);
}

VIRTUAL_TEST("a job's function and arguments are destroyed when it ends, not with the handle") {
  int destroyed = 0;
  const auto body = [](const test::guard& /*held*/) { return rondo::sleep(1s); };
  const auto kept = rondo::spawn(body, test::guard(destroyed));
  CHECK(destroyed == 0);
  co_await kept;
  CHECK(destroyed == 1);
}

VIRTUAL_TEST("cancelling a job's await leaves it running; cancelling the job is an error") {
  auto slow = rondo::spawn(test::value_after, 10s, 1);
  const auto timed = co_await rondo::as_result(rondo::with_timeout(1s, slow));
  CHECK((timed.error() == errc::timed_out && !slow.done()));
  const int value = co_await slow;
  CHECK(value == 1);

  auto stopped = rondo::spawn(test::value_after, 10s, 2);
  stopped.cancel();
  const auto ended = co_await rondo::as_result(stopped);
  CHECK(ended.error() == std::errc::operation_canceled);
}

VIRTUAL_TEST("a spawned task does not inherit its spawner's cancellation") {
  rondo::job<int> inner;
  const auto spawner = [&]() -> task<> {
    inner = rondo::spawn(test::value_after, 10s, 1);
    co_await rondo::sleep(1h);
  };
  co_await outcome_of(rondo::with_timeout(1s, spawner()));
  const int value = co_await inner;
  CHECK(value == 1);
}

VIRTUAL_TEST("a cancellation stays in force, and no retry loop swallows it") {
  int retries = 0;
  int swallowed = 0;
  const auto stubborn = [&]() -> task<> {
    try {
      for (;; ++retries) {
        try {
          static_cast<void>(co_await rondo::as_result(rondo::sleep(1h)));
        } catch (const std::exception&) {
          ++retries;
        }
      }
    } catch (const rondo::cancelled&) {
      ++swallowed;
    }
    co_await at_once(1);
    ++swallowed;
  };
  const auto ended = co_await outcome_of(rondo::with_timeout(1s, stubborn()));
  CHECK((ended.code == errc::timed_out && retries == 0 && swallowed == 1));
}

VIRTUAL_TEST("as_result catches system errors and nothing else") {
  const auto refuse = []() -> task<int> {
    co_await rondo::immediate();
    throw std::system_error(std::make_error_code(std::errc::io_error));
  };
  const auto caught = co_await rondo::as_result(refuse());
  CHECK(caught.error() == std::errc::io_error);
  const auto passed = co_await outcome_of(rondo::as_result(test::fail_after(1s, "other")));
  CHECK(passed.what == "other");
  const auto fine = co_await rondo::as_result(at_once(2));
  CHECK(*fine == 2);
}

TEST_CASE("an exception that nobody awaits cancels everything, and run rethrows it") {
  int destroyed = 0;
  const auto main = [&](bool keep_job) -> task<> {
    const test::guard held(destroyed);
    auto failing = rondo::spawn(test::fail_after, 1s, "unseen");
    if (!keep_job) failing = {};
    co_await rondo::sleep(1h);
    CHECK(keep_job);
  };
  CHECK_THROWS_WITH(rondo::run({.virtual_time = true}, main, false), "unseen");
  CHECK_THROWS_WITH(rondo::run({.virtual_time = true}, main, true), "unseen");
  CHECK(destroyed == 2);
}

TEST_CASE("a second unhandled exception, or one in a job that outlives its loop, is logged") {
  const auto ran = test::in_child([] {
    rondo::run(
        []() -> task<rondo::job<>> { co_return rondo::spawn(test::fail_after, 1ms, "late"); });
    rondo::run([]() -> task<> {
      rondo::spawn([] { return rondo::shield(test::fail_after(5ms, "second")); });
      throw std::runtime_error("first");
      co_return;
    });
  });
  CHECK(ran.output ==
        "rondo: a job that nobody awaited failed: late\n"
        "rondo: another unhandled failure: second\nfirst\n");
}

VIRTUAL_TEST("a domain gets what escapes any task inside it, while tasks outside go on") {
  test::trace caught;
  const auto record = [&](const std::exception_ptr& failure) {
    caught.push_back(test::what_of(failure));
  };
  auto outside = rondo::spawn(test::value_after, 1h, 1);
  const auto indirect = []() -> task<> {
    co_await rondo::sleep(1s);
    rondo::spawn(test::fail_after, 1s, "grandchild");
  };
  const auto body = [&]() -> task<int> {
    rondo::spawn(indirect);
    co_return 9;
  };
  const std::optional<int> value = co_await rondo::with_domain(record, body);
  co_await rondo::with_domain(record, test::fail_after, 1ms, "direct");
  co_await outside;
  CHECK(value == 9);
  CHECK(caught == test::trace{"direct", "grandchild"});
}

VIRTUAL_TEST("what a domain's handler throws or spawns belongs to the outer domain") {
  test::trace caught;
  const auto outer = [&](const std::exception_ptr& failure) {
    caught.push_back(test::what_of(failure));
  };
  const auto inner = [](const std::exception_ptr& /*failure*/) {
    rondo::spawn(test::fail_after, 1s, "spawned by handler");
    throw std::runtime_error("thrown by handler");
  };
  co_await rondo::with_domain(
      outer, [&] { return rondo::with_domain(inner, test::fail_after, 1s, "original"); });
  co_await rondo::sleep(1h);
  CHECK(caught == test::trace{"thrown by handler", "spawned by handler"});
}

VIRTUAL_TEST("a task-local reaches children of every kind, and outlasts its scope for them") {
  test::trace seen;
  const auto body = [&]() -> task<> {
    co_await note_request(&seen);
    co_await rondo::when_all(note_request(&seen));
    co_await rondo::with_group({.limit = 1}, [&](rondo::group& children) {
      children.spawn(note_request, &seen);
      children.spawn(note_request, &seen);
    });
    co_await rondo::finally(rondo::sleep(1s), note_request, &seen);
    co_await request_id.scope("inner", note_request, &seen);
    rondo::spawn(note_request, &seen);
  };
  co_await request_id.scope("id", body);
  co_await note_request(&seen);
  CHECK(seen == test::trace{"id", "id", "id", "id", "id", "inner", "id", "none"});
}

VIRTUAL_TEST("a generator awaits between yields, ends, and passes on its exception") {
  int destroyed = 0;
  auto numbers = count_slowly(3, &destroyed);
  std::vector<int> seen;
  while (const auto next = co_await numbers.next()) seen.push_back(*next);
  const auto after_end = co_await numbers.next();
  CHECK((seen == std::vector{0, 1, 2} && destroyed == 1 && !after_end));

  auto failing = count_slowly(1, &destroyed);
  co_await failing.next();
  const auto ended = co_await outcome_of(failing.next());
  CHECK(ended.what == "only one");
}

VIRTUAL_TEST("a generator is cancelled with its consumer, and cleans up when abandoned") {
  int destroyed = 0;
  auto cut = count_slowly(3, &destroyed);
  const auto timed = co_await rondo::as_result(rondo::with_timeout(1ms, cut.next()));
  const auto later = co_await rondo::as_result(cut.next());
  CHECK((timed.error() == errc::timed_out && destroyed == 1));
  CHECK(later.error() == std::errc::operation_canceled);

  std::optional<rondo::generator<int>> dropped = count_slowly(3, &destroyed);
  co_await dropped->next();
  dropped = count_slowly(3, &destroyed);
  CHECK(destroyed == 2);
  auto consumer = rondo::spawn([&] { return dropped->next(); });
  dropped.reset();
  const auto orphaned = co_await rondo::as_result(consumer);
  CHECK((orphaned.error() == errc::closed && destroyed == 3));
}

LOOP_TEST("a foreign awaitable may be resumed by any thread, and the task stays on its loop") {
  co_await std::suspend_never();
  const auto own_thread = std::this_thread::get_id();
  std::thread other;
  const int value = co_await resumed_by_thread(other);
  other.join();
  CHECK((value == 5 && std::this_thread::get_id() == own_thread));
}

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 12
namespace {

task<> without_locals() {
  if (co_await at_once(1) == 1) std::puts("ran");
}

}  // namespace

TEST_CASE("a coroutine that g++ 12 miscompiles fails loudly, never silently") {
  const auto ran = test::in_child([] { rondo::run(without_locals); });
  CHECK_THAT(ran.output,
             (has("Add any local variable to") && has("without_locals")) || has("ran\n"));
}
#endif

namespace {

task<std::size_t> length_later(const std::string& text) {
  co_await rondo::sleep(1s);
  co_return std::strlen(text.c_str());
}

struct measurer {
  task<std::size_t> length(const std::string& text) { return length_later(text); }
};

task<> respawn_in_scopes(int left, int* rounds) {
  co_await rondo::immediate();
  ++*rounds;
  const auto again = [left, rounds]() -> task<> {
    rondo::spawn(respawn_in_scopes, left - 1, rounds);
    co_return;
  };
  if (left > 1) co_await rondo::with_domain([](const std::exception_ptr& /*failure*/) {}, again);
}

task<> deadlock_under(int depth) {
  const rondo::event never;
  if (depth == 0) co_await never;
  if (depth > 0) co_await rondo::when_all(deadlock_under(depth - 1));
}

}  // namespace

VIRTUAL_TEST("an argument that is converted for a reference lives as long as the task") {
  const char* const text = "a literal that is too long to be kept inside a string";
  const auto generic = [](const std::string& given, auto) { return length_later(given); };
  const auto defaulted = [](const std::string& given = std::string(53, 'x')) {
    return length_later(given);
  };
  const auto in_group = [](rondo::group&, const std::string& given) { return length_later(given); };
  measurer object;
  const auto lengths = co_await rondo::when_all(
      rondo::spawn(length_later, text), rondo::spawn(generic, text, 0), rondo::spawn(defaulted),
      rondo::spawn(std::ref(generic), text, 0), rondo::spawn(&measurer::length, &object, text),
      rondo::spawn(&measurer::length, std::ref(object), text), rondo::with_group(in_group, text));
  CHECK(lengths == std::make_tuple(53U, 53U, 53U, 53U, 53U, 53U, 53U));
}

TEST_CASE("100,000 nested domains are released, and a deadlock as deep is named") {
  int rounds = 0;
  rondo::run(respawn_in_scopes, 100'000, &rounds);
  CHECK(rounds == 100'000);
  CHECK_THROWS_WITH(rondo::run(deadlock_under, 100'000), has("Nothing keeps the loop alive"));
}

VIRTUAL_TEST("of two tasks that await one job, the second is told that its value is gone") {
  auto answer = rondo::spawn(test::value_after, 1s, 42);
  const auto take = [&answer]() -> task<int> { co_return co_await answer; };
  auto first = rondo::spawn(take);
  const test::outcome second = co_await outcome_of(take());
  const int value = co_await first;
  CHECK(value == 42);
  CHECK_THAT(second.what, has("the other took its value"));
}

VIRTUAL_TEST("a handle that was moved from says so") {
  rondo::timer first(1s);
  const rondo::timer second = std::move(first);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_THROWS_WITH(first.refresh(), has("empty or was moved from"));
  co_return;
}

LOOP_TEST("what a foreign awaitable throws reaches the task") {
  struct refuser : std::suspend_never {
    void await_resume() const { throw std::runtime_error("refused"); }
  };
  const test::outcome ended = co_await outcome_of(refuser());
  CHECK(ended.what == "refused");
}

VIRTUAL_TEST("an over-aligned argument is aligned in its job") {
  struct alignas(256) wide {};
  const auto misalignment = [](const wide& own) -> task<std::uintptr_t> {
    co_return reinterpret_cast<std::uintptr_t>(&own) % alignof(wide);
  };
  auto job = rondo::spawn(misalignment, wide());
  const std::uintptr_t offset = co_await job;
  CHECK(offset == 0);
}

LOOP_TEST("a class can declare a coroutine that gives that class") {
  struct connection {
    static task<connection> open(int number) { co_return connection{number}; }

    int number;
  };
  const connection opened = co_await connection::open(7);
  CHECK(opened.number == 7);
}
