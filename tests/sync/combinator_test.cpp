#include <atomic>
#include <functional>
#include <rondo/rondo.hpp>

#include "faults/faults.hpp"
#include "support/child.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

using rondo::now;
using test::fail_after;
using test::outcome_of;
using test::value_after;

namespace {

task<> fail_when_cancelled(const char* what) {
  co_await outcome_of(rondo::sleep(1h));
  throw std::runtime_error(what);
}

/// Gives what the awaiter saw, then what was reported to its domain.
template <rondo::awaitable T>
task<test::trace> failures_of(T awaited) {
  test::trace seen{""};
  const auto record = [&](const std::exception_ptr& failure) {
    seen.push_back(test::what_of(failure));
  };
  const auto ended =
      co_await rondo::with_domain(record, [&] { return outcome_of(std::move(awaited)); });
  seen[0] = ended->what;
  co_return seen;
}

}  // namespace

VIRTUAL_TEST("when_all runs tasks and operations at once and keeps their order") {
  const auto start = now();
  const auto values =
      co_await rondo::when_all(value_after(3s, 1), rondo::sleep(1s), value_after(2s, 2));
  CHECK(values == std::tuple(1, std::monostate(), 2));
  std::vector<task<int>> tasks;
  for (const int number : {3, 1, 2}) tasks.push_back(value_after(number * 1s, number));
  const std::vector<int> listed = co_await rondo::when_all(std::move(tasks));
  const std::vector<int> none = co_await rondo::when_all(std::vector<task<int>>());
  CHECK((listed == std::vector{3, 1, 2} && none.empty() && now() - start == 6s));
}

VIRTUAL_TEST("a child's parameters are destroyed when it ends, not when its siblings do") {
  int destroyed = 0;
  const auto holder = [](test::guard /*held*/) -> task<> { co_await rondo::sleep(1s); };
  const auto observer = [&]() -> task<int> {
    co_await rondo::sleep(2s);
    co_return destroyed;
  };
  const auto values = co_await rondo::when_all(holder(test::guard(destroyed)), observer());
  CHECK(std::get<1>(values) == 1);
}

VIRTUAL_TEST(
    "the first failure is rethrown, not hidden by its cancellation; a second is reported") {
  const auto start = now();
  const test::trace both{"first", "second"};
  const auto second = [] { return fail_when_cancelled("second"); };
  auto seen =
      co_await failures_of(rondo::when_all(rondo::sleep(1h), second(), fail_after(1s, "first")));
  CHECK(seen == both);
  seen = co_await failures_of(rondo::when_any(second(), fail_after(1s, "first")));
  CHECK(seen == both);
  seen = co_await failures_of(rondo::finally(fail_after(1s, "first"), fail_after(1s, "second")));
  CHECK(seen == both);
  seen = co_await failures_of(rondo::with_group([&](rondo::group& children) {
    children.spawn(second);
    children.spawn(fail_after, 1s, "first");
    return rondo::sleep(1h);
  }));
  CHECK(seen == both);
  seen = co_await failures_of(rondo::with_timeout(1s, rondo::when_all(second())));
  CHECK(seen == test::trace{"second"});
  seen = co_await failures_of(rondo::when_any(rondo::sleep(1s), second()));
  CHECK(seen == test::trace{"", "second"});
  CHECK(now() - start == 7s);
}

TEST_CASE("with no domain, a second failure goes to stderr and the program goes on") {
  const auto ran = test::in_child([] {
    const auto ended = rondo::run([] {
      return outcome_of(rondo::when_all(fail_after(1ms, "first"), fail_when_cancelled("second")));
    });
    std::puts(ended.what.c_str());
  });
  CHECK(ran.output == "rondo: a further failure: second\nfirst\n");
}

VIRTUAL_TEST("when_any gives every value that was produced") {
  const rondo::channel<int> first(1);
  const rondo::channel<int> second(1);
  rondo::spawn([&]() -> task<> {
    co_await rondo::sleep(1s);
    co_await first.send(1);
    co_await second.send(2);
  });
  const auto [one, two, timer] =
      co_await rondo::when_any(first.receive(), second.receive(), rondo::sleep(1h));
  CHECK((one == 1 && two == 2 && !timer));

  std::vector<task<int>> tasks;
  for (const int number : {3, 1, 2}) tasks.push_back(value_after(number * 1s, number));
  const auto listed = co_await rondo::when_any(tasks);
  CHECK(listed == std::vector<std::optional<int>>{std::nullopt, 1, std::nullopt});
}

LOOP_TEST("when_any over two full channels, an empty one and a timer sees each message once") {
  constexpr int each = 50'000;
  const std::array<rondo::channel<int>, 3> channels{rondo::channel<int>(8), rondo::channel<int>(0),
                                                    rondo::channel<int>(8)};
  const auto fill = [](rondo::channel<int> into) -> task<> {
    for (int number = 0; number < each; ++number) co_await into.send(number);
  };
  rondo::spawn(fill, channels[0]);
  rondo::spawn(fill, channels[1]);
  std::array<int, 2> next{};
  bool in_order = true;
  while (next[0] + next[1] < 2 * each) {
    const auto [first, second, empty, timer] = co_await rondo::when_any(
        channels[0].receive(), channels[1].receive(), channels[2].receive(), rondo::sleep(1ms));
    if (first) in_order &= *first == next[0]++;
    if (second) in_order &= *second == next[1]++;
    in_order &= !empty;
  }
  CHECK((in_order && next[0] == each));
}

LOOP_TEST("a single operation that loses, times out or fails costs no exception") {
  auto pair = co_await test::connect_pair();
  const rondo::channel<int> empty(0);
  const std::uint16_t gone = test::listen_on_loopback().local_address().port();
  const long before = faults::so_far.exceptions;
  co_await rondo::when_any(rondo::immediate(), empty.receive(), pair.server.receive(),
                           rondo::sleep(1h));
  const auto timed = co_await rondo::as_result(rondo::with_timeout(1ms, pair.server.receive()));
  const auto refused = co_await rondo::as_result(rondo::tcp_stream::connect("127.0.0.1", gone));
  CHECK((!timed && !refused && faults::so_far.exceptions == before));
  co_await outcome_of(rondo::with_timeout(1ms, empty.receive()));
  CHECK(faults::so_far.exceptions > before);
}

VIRTUAL_TEST("a group waits for its children, including those that children spawn") {
  const auto start = now();
  int ended = 0;
  const std::function<task<>(rondo::group*, int)> child = [&](rondo::group* children,
                                                              int depth) -> task<> {
    co_await rondo::sleep(1s);
    if (depth > 0) children->spawn(std::ref(child), children, depth - 1);
    ++ended;
  };
  const int value = co_await rondo::with_group(
      [&](rondo::group& children, int given) -> task<int> {
        children.spawn(std::ref(child), &children, 2);
        co_return given;
      },
      7);
  CHECK((value == 7 && ended == 3 && now() - start == 3s));
}

VIRTUAL_TEST("a group's limit holds children back in order, and vacancy holds the producer back") {
  const auto start = now();
  std::vector<long> started;
  const auto child = [&] {
    started.push_back((now() - start) / 1s);
    return rondo::sleep(10s);
  };
  co_await rondo::with_group({.limit = 2}, [&](rondo::group& children) -> task<> {
    for (int count = 0; count < 5; ++count) children.spawn(child);
    CHECK(children.size() == 5);
    co_await children.vacancy();
    CHECK(now() - start == 20s);
  });
  CHECK(started == std::vector<long>{0, 0, 10, 10, 20});
  CHECK_THROWS_AS(rondo::with_group({.limit = 0}, [](rondo::group&) {}), rondo::usage_error);
}

VIRTUAL_TEST("a group that cancels itself ends normally; one cancelled from outside does not") {
  int started = 0;
  const auto body = [&](rondo::group& children, bool cancels) {
    for (int count = 0; count < 3; ++count)
      children.spawn([&] {
        ++started;
        return rondo::sleep(1h);
      });
    if (cancels) children.cancel();
  };
  const auto start = now();
  co_await rondo::with_group({.limit = 1}, body, true);
  const auto ended =
      co_await outcome_of(rondo::with_timeout(1s, rondo::with_group({.limit = 1}, body, false)));
  CHECK((ended.code == errc::timed_out && started == 2 && now() - start == 1s));
}

VIRTUAL_TEST("a shield finishes its work, and the next await throws") {
  const auto start = now();
  int sum = 0;
  const auto body = [&]() -> task<> {
    sum += co_await rondo::shield(value_after(5s, 1));
    sum += *co_await rondo::as_result(rondo::shield(value_after(5s, 10)));
    sum += co_await value_after(5s, 100);
  };
  const auto ended = co_await outcome_of(rondo::with_timeout(1s, body()));
  CHECK((ended.code == errc::timed_out && sum == 11 && now() - start == 10s));
}

VIRTUAL_TEST("finally cleans up after a value, a failure, and a cancellation early or late") {
  int cleaned = 0;
  const auto clean_up = [&]() -> task<> {
    co_await rondo::sleep(1s);
    ++cleaned;
  };
  const int value = co_await rondo::finally(value_after(1s, 3), clean_up);
  const auto failed = co_await outcome_of(rondo::finally(fail_after(1s, "body"), clean_up()));
  const auto only = co_await outcome_of(rondo::finally(rondo::sleep(1s), fail_after, 1s, "own"));
  const auto twice = [&]() -> task<> {
    co_await outcome_of(rondo::finally(rondo::sleep(1h), clean_up));
    co_await rondo::finally(rondo::sleep(1h), clean_up);
  };
  const auto timed = co_await outcome_of(rondo::with_timeout(1s, twice()));
  CHECK((value == 3 && failed.what == "body" && only.what == "own"));
  co_await rondo::finally(rondo::sleep(1s), [&cleaned](int step) { cleaned += step; }, 10);
  CHECK((timed.code == errc::timed_out && cleaned == 14));
}

VIRTUAL_TEST("a value that was taken outlives a failure in the same turn of when_any") {
  const rondo::channel<int> messages(0);
  const auto send_and_fail = [&]() -> task<> {
    co_await rondo::sleep(1s);
    CHECK(messages.try_send(7));
    throw std::runtime_error("loser");
  };
  test::trace reported;
  const auto note = [&](const std::exception_ptr& failure, rondo::failure_kind kind) {
    reported.push_back(test::what_of(failure) +
                       (kind == rondo::failure_kind::secondary ? " beside" : ""));
  };
  const auto race = [&] { return rondo::when_any(send_and_fail(), messages.receive()); };
  const auto ended = co_await rondo::with_domain(note, race);
  REQUIRE(ended.has_value());
  CHECK((!std::get<0>(*ended) && std::get<1>(*ended) == 7));
  CHECK(reported == test::trace{"loser beside"});

  // A wait that gives nothing has lost nothing, so the failure is still thrown.
  rondo::event done;
  const auto set_and_fail = [&]() -> task<> {
    co_await rondo::sleep(1s);
    done.set();
    throw std::runtime_error("first");
  };
  const auto failed = co_await outcome_of(rondo::when_any(set_and_fail(), done));
  CHECK(failed.what == "first");
}
