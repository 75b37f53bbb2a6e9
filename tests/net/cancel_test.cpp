#include <functional>
#include <rondo/rondo.hpp>
#include <thread>

#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

namespace {

/// Cancels `awaited` at the end of this iteration, or of one soon after.
template <rondo::awaitable T>
auto hastily(test::dice& dice, T&& awaited) {
  const auto end = rondo::now() + 1us * static_cast<int>(dice.below(3) * 20);
  return rondo::as_result(rondo::with_deadline(end, std::forward<T>(awaited)));
}

/// Awaits what `make` gives. With `cancel_first`, the cancellation is in force by then.
template <std::invocable Make>
task<> innermost(Make make, bool cancel_first) {
  if (cancel_first) co_await rondo::shield(rondo::next_tick());
  static_cast<void>(co_await make());
  FAIL("a cancelled wait went on");
}

using make_task = std::function<task<>(bool cancel_first)>;

task<> nest(int depth, const make_task* leaf, int* destroyed, bool cancel_first) {
  const test::guard held(*destroyed);
  if (depth > 1)
    co_await nest(depth - 1, leaf, destroyed, cancel_first);
  else
    co_await (*leaf)(cancel_first);
}

}  // namespace

LOOP_TEST("accepts that race a tiny deadline lose none of 5,000 clients") {
  constexpr int clients = 5000;
  auto listener = test::listen_on_loopback();
  const std::jthread crowd([address = listener.local_address()] {
    for (int number = 0; number < clients; ++number) {
      const rondo::unique_fd client(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
      if (::connect(client.get(), address.data(), address.size()) == 0)
        ::send(client.get(), &number, sizeof number, MSG_NOSIGNAL);
      // Now and then the listener must run dry.
      if (number % 50 == 0) ::usleep(2000);
    }
  });
  test::dice dice(1);
  std::vector<int> seen(clients);
  int timeouts = 0;
  for (int accepted = 0; accepted < clients;) {
    auto peer = co_await hastily(dice, listener.accept());
    if (!peer) {
      REQUIRE(peer.error() == errc::timed_out);
      ++timeouts;
      continue;
    }
    int number = 0;
    co_await peer->read({&number, sizeof number});
    ++seen.at(static_cast<std::size_t>(number));
    ++accepted;
  }
  CHECK((seen == std::vector<int>(clients, 1) && timeouts > 0));
}

LOOP_TEST("opens and connects that race a tiny deadline leak nothing") {
  auto listener = test::listen_on_loopback();
  const std::size_t before = test::open_descriptors();
  test::dice dice(1);
  for (int count = 0; count < 5000; ++count) {
    const auto file = co_await hastily(dice, rondo::fs::open("/proc/self/status"));
    REQUIRE((file || file.error() == errc::timed_out));
  }
  for (int count = 0; count < 100; ++count) {
    const auto peer = co_await hastily(dice, rondo::tcp_stream::connect(listener.local_address()));
    REQUIRE((peer || peer.error() == errc::timed_out));
  }
  CHECK(test::open_descriptors() <= before);
}

LOOP_TEST("16 MiB of counters arrive intact though every read has a tiny deadline") {
  constexpr std::size_t line_size = 128;
  std::string counters;
  for (int number = 0; counters.size() < (16 << 20); ++number) {
    const std::string digits = std::to_string(number);
    counters += std::string(line_size - 1 - digits.size(), '0') + digits + '\n';
  }
  for (const std::string_view way : {"read", "receive", "read_line", "read_exact"}) {
    auto pair = co_await test::connect_pair();
    auto sender = rondo::spawn([&] { return test::send_in_pieces(pair.client, counters, 20'000); });
    rondo::reader input(pair.server);
    test::dice dice(1);
    std::string received;
    std::string room(30'000, '\0');
    int timeouts = 0;
    while (received.size() < counters.size()) {
      const std::size_t before = received.size();
      if (way == "read") {
        received.append(room, 0, (co_await hastily(dice, pair.server.read(room))).value_or(0));
      } else if (way == "receive") {
        received += (co_await hastily(dice, pair.server.receive())).value_or({}).view();
      } else if (way == "read_line") {
        const auto line = co_await hastily(dice, input.read_line());
        if (line) received += **line + '\n';
      } else {
        received += (co_await hastily(dice, input.read_exact(32 * line_size))).value_or("");
      }
      timeouts += received.size() == before ? 1 : 0;
    }
    co_await sender;
    INFO(way);
    CHECK((received == counters && timeouts > 0));
  }
}

VIRTUAL_TEST("every wait, three tasks deep, is cancelled before and after it suspends") {
  auto pair = co_await test::connect_pair();
  auto listener = test::listen_on_loopback();
  auto pipe = rondo::make_pipe();
  rondo::reader input(pair.server);
  const rondo::timer alarm(1h);
  const rondo::interval ticker(1h);
  const rondo::channel<int> empty(0);
  const rondo::channel<int> full(0);
  const rondo::thread_channel<int> remote(0);
  const rondo::broadcast<int> news(1);
  auto subscription = news.subscribe();
  rondo::mutex lock;
  const rondo::permit held = lock.try_lock();
  rondo::semaphore none(0);
  const rondo::event flag;
  rondo::condition change;
  const rondo::completion<> callback;
  auto background = rondo::spawn([] { return rondo::sleep(1h); });
  std::array<char, 1> byte{};
  const auto hour = [] { return rondo::sleep(1h); };
  const auto leaf = [](auto make) -> make_task {
    return [make](bool cancel_first) { return innermost(make, cancel_first); };
  };

  const std::vector<make_task> waits{
      leaf(hour),
      leaf(rondo::immediate),
      leaf(rondo::idle),
      leaf(rondo::prepare),
      leaf([] { return rondo::sleep_until(rondo::now()); }),
      leaf([&] { return rondo::as_result(alarm); }),
      leaf([&] { return rondo::as_result(ticker); }),
      leaf([&] { return rondo::as_result(background); }),
      leaf([&] { return rondo::as_result(callback); }),
      leaf([&] { return rondo::with_timeout(1h, hour()); }),
      leaf([&] { return rondo::when_all(hour(), hour()); }),
      leaf([&] { return rondo::when_any(hour(), hour()); }),
      leaf([&] { return rondo::finally(hour(), rondo::next_tick()); }),
      leaf([&] { return rondo::with_group([&](rondo::group& all) { all.spawn(hour); }); }),
      leaf([&] { return rondo::with_domain([](const std::exception_ptr&) {}, hour); }),
      leaf([&] { return empty.receive(); }),
      leaf([&] { return full.send(1); }),
      leaf([&] { return remote.receive(); }),
      leaf([&] { return remote.send(1); }),
      leaf([&] { return subscription.receive(); }),
      leaf([&] { return lock.lock(); }),
      leaf([&] { return none.acquire(); }),
      leaf([&] { return flag.wait(); }),
      leaf([&] { return change.wait(); }),
      leaf([&] { return listener.accept(); }),
      leaf([&] { return rondo::serve(listener, test::echo); }),
      leaf([&] { return pair.server.read(byte); }),
      leaf([&] { return pair.server.receive(); }),
      leaf([&] { return pipe.first.receive(); }),
      leaf([&] { return input.read_line(); }),
      leaf([&] { return input.read_exact(1); }),
      leaf([&] { return input.peek(); }),
      leaf([&] { return rondo::relay(pair.client, pair.server); }),
  };
  const auto start = rondo::now();
  for (const make_task& wait : waits) {
    for (const bool cancel_first : {true, false}) {
      int destroyed = 0;
      auto running = rondo::spawn(nest, 3, &wait, &destroyed, cancel_first);
      running.cancel();
      const auto ended = co_await rondo::as_result(running);
      INFO("wait " << &wait - waits.data());
      CHECK((ended.error() == std::errc::operation_canceled && destroyed == 3));
    }
  }
  CHECK(rondo::now() == start);
  background.cancel();
}
