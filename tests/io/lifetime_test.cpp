// Objects that are destroyed while a task awaits them. AddressSanitizer sees what the checks
// cannot.

#include <rondo/io.hpp>
#include <rondo/net/unix_stream.hpp>
#include <rondo/sync.hpp>

#include "support/sockets.hpp"
#include "support/test.hpp"

namespace {

template <class Stream>
struct session {
  explicit session(Stream connected) : stream(std::move(connected)) {}

  Stream stream;
  rondo::reader<Stream> input{stream};
  rondo::writer<Stream> output{stream};
};

template <rondo::awaitable T>
rondo::job<test::outcome> start(T awaited) {
  auto watched = test::outcome_of(std::move(awaited));
  return rondo::spawn([&watched] { return std::move(watched); });
}

/// Destroys a session at each moment after bytes have been sent to it, under each of the reader's
/// calls.
template <class MakePair>
task<> destroy_under_each_read(MakePair make_pair) {
  for (int call = 0; call < 4; ++call) {
    for (int turns = 0; turns < 3; ++turns) {
      auto ends = make_pair();
      auto own = std::make_unique<session<decltype(ends.first)>>(std::move(ends.first));
      std::array<char, 100> room{};
      rondo::job<test::outcome> waiter;
      if (call == 0) waiter = start(own->input.read_line());
      if (call == 1) waiter = start(own->input.read_exact(100));
      if (call == 2) waiter = start(own->input.read_exact(room));
      if (call == 3) waiter = start(own->input.peek(100));
      co_await rondo::immediate();
      co_await ends.second.write("part");
      for (int turn = 0; turn < turns; ++turn) co_await rondo::immediate();
      own.reset();
      const test::outcome ended = co_await waiter;
      CHECK(ended.code == errc::closed);
    }
  }
}

/// A user's stream, whose coroutine touches it again when it is cancelled.
struct counting_stream {
  task<std::size_t> read(rondo::mutable_bytes /*into*/) {
    const test::guard counted(*reads_ended);
    co_await rondo::sleep(1h);
    co_return 0;
  }
  static task<> write(rondo::const_bytes /*bytes*/) { co_return; }
  static task<> shutdown() { co_return; }

  std::unique_ptr<int> reads_ended = std::make_unique<int>(0);
};

}  // namespace

VIRTUAL_TEST("a reader may be destroyed with its stream while it is awaited") {
  co_await destroy_under_each_read([] { return rondo::unix_stream::pair(); });
  co_await destroy_under_each_read([] { return rondo::memory_stream::pair(); });
  co_await destroy_under_each_read([] {
    auto ends = rondo::unix_stream::pair();
    return std::pair<rondo::any_stream, rondo::unix_stream>(std::move(ends));
  });
}

VIRTUAL_TEST("a reader that is destroyed alone ends its waiter, and its tasks that had not begun") {
  auto ends = rondo::unix_stream::pair();
  auto input = std::make_unique<rondo::reader<rondo::unix_stream>>(ends.first);
  auto waiter = start(input->read_line());
  auto later = input->receive();
  input.reset();
  const test::outcome ended = co_await waiter;
  const test::outcome refused = co_await test::outcome_of(std::move(later));
  CHECK((ended.code == errc::closed && refused.code == errc::closed));
}

VIRTUAL_TEST("a writer may be destroyed with its stream while it is awaited") {
  const std::string bytes(60'000, 'x');
  for (const bool makes_room : {false, true}) {
    auto ends = rondo::unix_stream::pair();
    ends.first.set_send_buffer_size(4096);
    auto own = std::make_unique<session<rondo::unix_stream>>(std::move(ends.first));
    co_await own->output.write(bytes);
    auto flushing = start(own->output.flush());
    auto writing = start(own->output.write("behind it"));
    if (makes_room) co_await ends.second.receive();
    own.reset();
    const auto [flushed, written] = co_await rondo::when_all(flushing, writing);
    CHECK((flushed.code == errc::closed && written.code == errc::closed));
  }
}

VIRTUAL_TEST("an any_stream keeps the stream that it owns until its waiter has unwound") {
  rondo::any_stream erased = counting_stream();
  auto waiter = start(erased.receive());
  erased = {};
  const test::outcome ended = co_await waiter;
  CHECK(ended.code == errc::closed);
}

VIRTUAL_TEST("a condition that is destroyed just after a notification does not ask its predicate") {
  struct shared {
    rondo::condition changed;
    bool ready = false;
  };
  auto own = std::make_unique<shared>();
  auto waiter = start(own->changed.wait([seen = own.get()] { return seen->ready; }));
  own->changed.notify_all();
  own.reset();
  const test::outcome ended = co_await waiter;
  CHECK(ended.code == errc::closed);
}

VIRTUAL_TEST("a wait_scope ends what it guards, and can wait for that to unwind") {
  rondo::wait_scope scope;
  const int value = co_await scope.guard(test::value_after(1s, 7));
  auto slow_to_unwind = start(scope.guard(rondo::finally(rondo::sleep(1h), rondo::sleep(5s))));
  const rondo::time_point closed_at = rondo::now();
  scope.close();
  CHECK(scope.busy());
  co_await scope.join();
  CHECK((value == 7 && !scope.busy() && rondo::now() - closed_at == 5s));
  const test::outcome ended = co_await slow_to_unwind;
  const test::outcome refused = co_await test::outcome_of(scope.guard(rondo::sleep(1h)));
  CHECK((ended.code == errc::closed && refused.code == errc::closed));
}
