#include <functional>
#include <memory>
#include <rondo/sync.hpp>
#include <thread>

#include "support/test.hpp"

using rondo::as_result;
using rondo::with_timeout;
using test::outcome_of;

VIRTUAL_TEST("a channel is first in, first out, and holds its capacity") {
  for (const std::size_t capacity : {0U, 1U, 3U}) {
    const rondo::channel<int> numbers(capacity);
    std::size_t sent = 0;
    const auto send = [&](int number) -> task<> {
      co_await numbers.send(number);
      ++sent;
    };
    for (int number = 0; number < 6; ++number) rondo::spawn(send, number);
    CHECK((sent == capacity && numbers.size() == capacity && !numbers.try_send(9)));
    for (int number = 0; number < 6; number += 2) {
      const auto awaited = co_await numbers.receive();
      CHECK((awaited == number && numbers.try_receive() == number + 1));
    }
    CHECK(!numbers.try_receive());
    co_await rondo::immediate();
  }
}

VIRTUAL_TEST("a woken receiver runs from the tick queue, never inside the sender") {
  const rondo::channel<int> numbers(0);
  const auto receiver = rondo::spawn([&] { return numbers.receive(); });
  CHECK((numbers.try_send(1) && !receiver.done()));
  co_await rondo::next_tick();
  CHECK(receiver.done());
}

VIRTUAL_TEST("a send that fails or is cancelled leaves its message with the sender") {
  const rondo::channel<std::unique_ptr<int>> full(0);
  auto message = std::make_unique<int>(1);
  // NOLINTBEGIN(bugprone-use-after-move): that it is not moved from is the point.
  const auto timed = co_await as_result(with_timeout(1s, full.send(std::move(message))));
  CHECK((timed.error() == errc::timed_out && !full.try_send(std::move(message))));
  auto waiting = rondo::spawn([&] { return full.send(std::move(message)); });
  full.close();
  const auto refused = co_await as_result(waiting);
  const auto late = co_await as_result(full.send(std::move(message)));
  CHECK((refused.error() == errc::closed && late.error() == errc::closed && message != nullptr));
  // NOLINTEND(bugprone-use-after-move)
}

VIRTUAL_TEST("a closed channel drains, and destroying the last copy closes it") {
  std::optional<rondo::channel<std::string>> words(std::in_place, 2);
  co_await words->send("kept");
  words->close();
  const auto first = co_await words->receive();
  const auto second = co_await words->receive();
  CHECK((first == "kept" && !second));

  words.emplace(2);
  auto receiver = rondo::spawn([&] { return words->receive(); });
  words.reset();
  const auto orphaned = co_await receiver;
  CHECK(!orphaned);
}

VIRTUAL_TEST("a receive that was served wins over a cancellation") {
  const rondo::channel<int> numbers(0);
  auto receiver = rondo::spawn([&] { return numbers.receive(); });
  CHECK(numbers.try_send(1));
  receiver.cancel();
  const auto received = co_await receiver;
  CHECK(received == 1);
}

VIRTUAL_TEST("a broadcast reaches everyone, and a slow reader is told what it missed") {
  const rondo::broadcast<int> news(2);
  auto slow = news.subscribe();
  auto fast = news.subscribe();
  for (int number = 0; number < 5; ++number) {
    auto waiting = rondo::spawn([&] { return fast.receive(); });
    news.send(number);
    const auto heard = co_await waiting;
    CHECK(heard == number);
  }
  const auto timed = co_await as_result(with_timeout(1s, fast.receive()));
  news.close();
  const auto lagged = co_await as_result(slow.receive());
  CHECK((!timed && lagged.error() == errc::lagged && slow.missed() == 3 && slow.backlog() == 2));
  std::vector<int> rest;
  while (const auto heard = co_await slow.receive()) rest.push_back(*heard);
  CHECK(rest == std::vector{3, 4});
  CHECK_THROWS_AS(news.send(5), rondo::error);
}

VIRTUAL_TEST("100,000 waiters take a mutex in order, on a bounded stack") {
  rondo::mutex lock;
  int next = 0;
  int out_of_turn = 0;
  rondo::permit held = co_await lock.lock();
  const auto take_turn = [&](int number) -> task<> {
    const rondo::permit own = co_await lock.lock();
    out_of_turn += number == next++ ? 0 : 1;
  };
  for (int number = 0; number < 100'000; ++number) rondo::spawn(take_turn, number);
  held.release();
  CHECK(!lock.try_lock());
  held = co_await lock.lock();
  CHECK((next == 100'000 && out_of_turn == 0));
}

VIRTUAL_TEST("a semaphore serves in order, and a cancelled waiter loses no permit") {
  rondo::semaphore permits(2);
  auto greedy = rondo::spawn([&] { return with_timeout(1s, permits.acquire(3)); });
  auto modest = rondo::spawn([&] { return permits.acquire(); });
  CHECK((!modest.done() && !permits.try_acquire()));
  rondo::permit one = co_await modest;
  const auto refused = co_await as_result(greedy);
  CHECK((!refused && permits.available() == 1));
  // A combinator that throws destroys the permit that it held.
  co_await outcome_of(rondo::when_all(permits.acquire(), test::fail_after(1s, "other")));
  CHECK(permits.available() == 1);
  one.forget();
  permits.release(4);
  CHECK(permits.available() == 5);
}

VIRTUAL_TEST("destroying a mutex, an event or a condition fails its waiters") {
  std::optional<rondo::mutex> lock(std::in_place);
  std::optional<rondo::event> flag(std::in_place);
  std::optional<rondo::condition> change(std::in_place);
  const rondo::permit outlives = lock->try_lock();
  auto all = rondo::spawn([&] {
    return rondo::when_all(as_result(lock->lock()), as_result(*flag), as_result(change->wait()));
  });
  lock.reset();
  flag.reset();
  change.reset();
  const auto [locked, set, notified] = co_await all;
  CHECK((locked.error() == errc::closed && set.error() == errc::closed &&
         notified.error() == errc::closed));
}

VIRTUAL_TEST("an event wakes all its waiters in order, even if it is reset at once") {
  rondo::event flag;
  std::vector<int> woken;
  const auto wait = [&](int number) -> task<> {
    co_await flag;
    woken.push_back(number);
  };
  for (int number = 0; number < 1000; ++number) rondo::spawn(wait, number);
  flag.set();
  flag.reset();
  const auto timed = co_await as_result(with_timeout(1s, flag.wait()));
  CHECK((!timed && woken.size() == 1000 && std::is_sorted(woken.begin(), woken.end())));
}

VIRTUAL_TEST("a condition waits for a predicate without a lock") {
  rondo::condition changed;
  int count = 0;
  auto waiter = rondo::spawn([&] { return changed.wait([&] { return count == 2; }); });
  for (const bool ends : {false, true}) {
    ++count;
    changed.notify_all();
    co_await rondo::immediate();
    CHECK(waiter.done() == ends);
  }
}

VIRTUAL_TEST("a condition gives the lock back, and a cancelled waiter uses up no notification") {
  rondo::mutex lock;
  rondo::condition changed;
  bool ready = false;
  const auto wait = [&](rondo::delay patience) -> task<bool> {
    rondo::permit held = co_await lock.lock();
    const auto waited =
        co_await as_result(with_timeout(patience, changed.wait(held, [&] { return ready; })));
    CHECK((held && lock.is_locked()));
    co_return waited.has_value();
  };
  auto hasty = rondo::spawn(wait, 1s);
  auto patient = rondo::spawn(wait, 1h);
  rondo::permit held = co_await lock.lock();
  co_await rondo::sleep(2s);
  CHECK(!hasty.done());
  ready = true;
  changed.notify_one();
  held.release();
  const auto notified = co_await rondo::when_all(hasty, patient);
  CHECK(notified == std::tuple(false, true));
}

LOOP_TEST("a thread channel loses nothing between loops and threads, under timeouts") {
  constexpr int each = 3000;
  for (const std::size_t capacity : {0U, 4U}) {
    const rondo::thread_channel<int> numbers(capacity);
    const std::jthread plain([numbers] {
      for (int number = 0; number < each; ++number)
        static_cast<void>(numbers.blocking_send(number));
    });
    const std::jthread looping([numbers] {
      rondo::run([&]() -> task<> {
        for (int number = each; number < 2 * each;) {
          const auto sent = co_await rondo::when_any(numbers.send(number), rondo::immediate());
          number += std::get<0>(sent) ? 1 : 0;
        }
      });
    });
    std::array<int, 2> next{0, each};
    while (next[0] < each || next[1] < 2 * each) {
      const auto got = co_await as_result(
          rondo::with_deadline(rondo::now() + (next[0] % 2) * 1ms, numbers.receive()));
      if (got) REQUIRE(**got == next[**got < each ? 0 : 1]++);
    }
  }
}

TEST_CASE("a thread channel keeps the loop alive unless unref'd, and closes for everyone") {
  rondo::thread_channel<int> numbers(1);
  std::jthread closer([numbers] {
    ::usleep(10'000);
    numbers.close();
  });
  CHECK(!rondo::run([&] { return numbers.receive(); }));
  CHECK((!numbers.blocking_send(1) && !numbers.blocking_receive()));
  numbers = rondo::thread_channel<int>(1).unref();
  CHECK_THROWS_WITH(rondo::run([&] { return numbers.receive(); }), has("another thread"));
}

LOOP_TEST("a completion gives a callback's value, from any thread, even after a timeout") {
  rondo::completion<std::string> done;
  const std::function<void(const char*)> callback = done.callback();
  const auto timed = co_await as_result(with_timeout(1ms, done));
  const std::jthread other([&] {
    callback("first");
    callback("ignored");
  });
  const std::string value = co_await done;
  CHECK((!timed && value == "first"));
}

LOOP_TEST("a completion passes on a failure, and tells of a callback that was dropped") {
  rondo::completion<> failing;
  failing.callback().fail(std::make_exception_ptr(std::runtime_error("told")));
  const auto told = co_await outcome_of(as_result(failing));
  rondo::completion<> dropped;
  static_cast<void>(dropped.callback());
  const auto lost = co_await as_result(dropped);
  CHECK((told.what == "told" && lost.error() == errc::abandoned));
  const auto too_late = rondo::completion<int>().callback();
  CHECK(!too_late(1));
}

VIRTUAL_TEST("a subscription serves one task at a time, and fails it when destroyed") {
  const rondo::broadcast<int> news(1);
  std::optional reader(news.subscribe());
  auto first = rondo::spawn([&reader] { return outcome_of(reader->receive()); });
  const test::outcome second = co_await outcome_of(reader->receive());
  CHECK_THAT(second.what, has("two tasks await one subscription"));
  reader.reset();
  const test::outcome ended = co_await first;
  CHECK(ended.what == "receive a broadcast: Closed");
}

VIRTUAL_TEST("a message whose move throws fails its own sender, and the next one is received") {
  struct fragile {
    explicit fragile(bool will_break) : breaks(will_break) {}
    fragile(fragile&& other)
        : breaks(other.breaks) {  // NOLINT(performance-noexcept-move-constructor)
      if (breaks) throw std::runtime_error("broken");
    }
    bool breaks;
  };
  const rondo::channel<fragile> parcels(0);
  const auto send = [&parcels](bool breaks) -> task<> { co_await parcels.send(fragile(breaks)); };
  auto first = rondo::spawn([&send] { return outcome_of(send(true)); });
  auto second = rondo::spawn(send, false);
  const auto received = co_await parcels.receive();
  const test::outcome ended = co_await first;
  co_await second;
  CHECK((!received->breaks && ended.what == "broken"));
}

VIRTUAL_TEST("a condition refuses a lock that is not held") {
  rondo::condition changed;
  rondo::permit none;
  const test::outcome ended = co_await outcome_of(changed.wait(none));
  CHECK_THAT(ended.what, has("needs the lock to be held"));
}
