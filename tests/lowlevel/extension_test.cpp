// Everything here is written as a user would write it, on public names alone.

#include <liburing.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <rondo/diagnostics.hpp>
#include <rondo/io.hpp>
#include <rondo/lowlevel.hpp>
#include <rondo/net.hpp>

#include "support/sockets.hpp"
#include "support/test.hpp"

namespace lowlevel = rondo::lowlevel;
using test::outcome_of;

namespace {

class turnstile {
 public:
  class passage final : public lowlevel::operation {
   public:
    explicit passage(turnstile& gate) noexcept : gate_(gate) {}

    [[nodiscard]] std::string describe() const override { return "pass the turnstile"; }
    [[nodiscard]] int value() const noexcept { return ticket; }

    int ticket = 0;

   private:
    bool start() override {
      gate_.waiting_.push_back(*this);
      keep_alive(true);
      return false;
    }

    turnstile& gate_;
  };

  passage pass() noexcept { return passage(*this); }
  [[nodiscard]] bool has_queue() const noexcept { return !waiting_.empty(); }

  void admit(int ticket) noexcept {
    passage* const next = waiting_.pop_front();
    next->ticket = ticket;
    next->finish();
  }

 private:
  lowlevel::wait_queue<passage> waiting_;
};

task<int> pass_through(turnstile& gate) { co_return co_await gate.pass(); }

task<> echo_once(rondo::memory_stream peer) {
  const rondo::buffer bytes = co_await rondo::receive(peer);
  co_await peer.write(bytes);
}

}  // namespace

VIRTUAL_TEST("a user's awaitable times out, shows in a task dump and gives its value") {
  turnstile gate;
  const auto late = co_await outcome_of(rondo::with_timeout(10ms, gate.pass()));
  CHECK(late.code == errc::timed_out);
  CHECK_FALSE(gate.has_queue());

  auto waiter = rondo::spawn(pass_through, std::ref(gate));
  CHECK(rondo::dump_tasks().find("pass the turnstile") != std::string::npos);
  gate.admit(7);
  const int ticket = co_await waiter;
  CHECK(ticket == 7);
}

LOOP_TEST("when_ready repeats a call until it stops saying EAGAIN, and can be cancelled") {
  auto [client, server] = co_await test::connect_pair();
  char byte = 0;
  const int fd = server.native_handle();
  const auto peek = [fd, &byte] { return ::recv(fd, &byte, 1, MSG_PEEK); };
  const auto late = co_await outcome_of(
      rondo::with_timeout(5ms, lowlevel::when_ready(fd, lowlevel::direction::in, peek)));
  CHECK(late.code == errc::timed_out);

  const auto [count, written] = co_await rondo::when_all(
      lowlevel::when_ready(fd, lowlevel::direction::in, peek), client.write("x"));
  CHECK(count == 1);
  CHECK(byte == 'x');

  const auto refuse = [] { return ::close(-1); };
  const auto failed =
      co_await outcome_of(lowlevel::when_ready(fd, lowlevel::direction::in, refuse));
  CHECK(failed.code == std::errc::bad_file_descriptor);
}

LOOP_TEST("a ring call gives its result and can be cancelled, and epoll refuses it") {
  auto [client, server] = co_await test::connect_pair();
  std::array<char, 8> bytes{};
  const auto prepare = [fd = server.native_handle(), &bytes](io_uring_sqe* entry) {
    ::io_uring_prep_recv(entry, fd, bytes.data(), bytes.size(), 0);
  };
  const auto first = co_await outcome_of(rondo::with_timeout(5ms, lowlevel::ring_call(prepare)));
  if (rondo::loop::current().backend() == rondo::backend::epoll) {
    CHECK(first.code == std::errc::operation_not_supported);
    co_return;
  }
  CHECK(first.code == errc::timed_out);
  // The cancelled entry must not take these.
  co_await client.write("ring");
  const int count = co_await lowlevel::ring_call(prepare);
  CHECK(std::string_view(bytes.data(), static_cast<std::size_t>(count)) == "ring");

  const auto bad = [](io_uring_sqe* entry) { ::io_uring_prep_fsync(entry, -1, 0); };
  const auto failed = co_await outcome_of(lowlevel::ring_call(bad));
  CHECK(failed.code == std::errc::bad_file_descriptor);
}

VIRTUAL_TEST("serve takes a memory listener, and answers those who wait when it is closed") {
  rondo::memory_listener listener;
  auto serving =
      rondo::spawn([&] { return rondo::serve(listener, {.max_connections = 1}, echo_once); });
  rondo::memory_stream first = listener.connect();
  rondo::memory_stream second = listener.connect();
  co_await rondo::sleep(1ms);
  listener.close();
  CHECK_THROWS_AS(listener.connect(), rondo::error);
  for (rondo::memory_stream* client : {&first, &second}) {
    co_await client->write("hello");
    const rondo::buffer answer = co_await rondo::receive(*client);
    CHECK(answer.view() == "hello");
  }
  co_await serving;
}

VIRTUAL_TEST("a write queue sends what one turn added in one write, and keeps a failure") {
  auto [near, far] = rondo::memory_stream::pair();
  lowlevel::write_queue<rondo::memory_stream> output(near);
  output.append("one ");
  output.flush_soon();
  output.append("two", " three");
  const rondo::buffer all = co_await rondo::receive(far);
  CHECK(all.view() == "one two three");
  far.close();
  output.append("lost");
  co_await output.await_flushed();
  CHECK(output.failure() == std::errc::broken_pipe);
  co_await output.stop();
}
