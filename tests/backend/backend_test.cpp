#include <sys/resource.h>

#include <rondo/rondo.hpp>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/seccomp.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

using rondo::backend;

namespace {

/// Uses a timer, a socket and a file, and prints which backend ran and why.
task<> exercise() {
  co_await rondo::sleep(1ms);
  auto pair = co_await test::connect_pair();
  co_await test::write_and_shut_down(pair.client, "socket");
  const std::string received = co_await test::read_to_end(pair.server);
  const std::string name = co_await rondo::fs::read_file("/proc/sys/kernel/ostype");
  const rondo::loop& host = rondo::loop::current();
  std::printf("%s %s%s: %s", received.c_str(), name.c_str(), to_string(host.backend()),
              host.backend_reason().c_str());
}

}  // namespace

LOOP_TEST("the backend is the one that was asked for") {
  const char* const asked = std::getenv("RONDO_BACKEND");
  const rondo::loop& host = rondo::loop::current();
  CHECK(host.backend() != backend::automatic);
  if (asked != nullptr) {
    CHECK(std::string(to_string(host.backend())) == asked);
    CHECK(host.backend_reason() == "set by RONDO_BACKEND");
  }
  co_return;
}

TEST_CASE("where the ring is refused, epoll takes over and says why") {
  for (const int number : {EPERM, ENOSYS, ENOMEM, EINVAL}) {
    const auto ran = test::in_child([number] {
      ::unsetenv("RONDO_BACKEND");
      test::refuse_call(SYS_io_uring_setup, number);
      rondo::run(exercise);
      rondo::run({.backend = backend::io_uring}, exercise);
    });
    const std::string why = std::string(number == EINVAL ? " (rondo needs Linux 5.19)" : "") +
                            ": " + std::strerror(number);
    CHECK(ran.status == 1);
    CHECK(ran.output ==
          "socket Linux\nepoll: io_uring_setup" + why + "io_uring_setup" + why + '\n');
  }
}

TEST_CASE("epoll takes over when a ring can be made but not used") {
  for (const int call : {SYS_io_uring_register, SYS_io_uring_enter}) {
    const auto ran = test::in_child([call] {
      ::unsetenv("RONDO_BACKEND");
      test::refuse_call(call, EPERM);
      rondo::run(exercise);
    });
    CHECK_THAT(ran.output, has("socket Linux\nepoll: io_uring"));
  }
}

TEST_CASE("forced epoll makes no io_uring call, and does without epoll_pwait2") {
  const auto ran = test::in_child([] {
    for (const int call : {SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register})
      test::forbid_call(call);
    test::refuse_call(SYS_epoll_pwait2, ENOSYS);
    rondo::run({.backend = backend::epoll}, exercise);
  });
  CHECK(ran.output == "socket Linux\nepoll: set in loop_options");
}

TEST_CASE("on io_uring, sockets and files make no system calls of their own") {
  if (rondo::loop().backend() != backend::io_uring) return;
  const auto ran = test::in_child([] {
    for (const int call : {SYS_accept4, SYS_connect, SYS_recvfrom, SYS_sendto, SYS_sendmsg})
      test::forbid_call(call);
    rondo::run(exercise);
    std::printf(", %zu pool jobs", rondo::run([]() -> task<std::size_t> {
                  co_await rondo::fs::read_file("/proc/self/comm");
                  co_return rondo::detail::thread_scheduler->inbox->jobs_sent;
                }));
  });
  CHECK_THAT(ran.output, has("socket Linux\nio_uring") && has(", 0 pool jobs"));
}

TEST_CASE("RONDO_BACKEND may be in any case, and an unknown one lists the valid values") {
  const auto ran = test::in_child([] {
    ::setenv("RONDO_BACKEND", "EPoll", 1);
    rondo::run(exercise);
    ::setenv("RONDO_BACKEND", "select", 1);
    rondo::run(exercise);
  });
  CHECK_THAT(ran.output, has("epoll: set by RONDO_BACKEND") &&
                             has("\"select\", not one of automatic, io_uring, epoll"));
}

TEST_CASE("a loop that idles on one timer starts no thread and wakes once") {
  const std::size_t threads = test::count_entries("/proc/self/task");
  rondo::loop host;
  const auto sleeping = rondo::spawn([] { return rondo::sleep(300ms); });
  int iterations = 1;
  while (host.run_once()) ++iterations;
  CHECK(sleeping.done());
  CHECK(iterations <= 2);
  CHECK(test::count_entries("/proc/self/task") <= threads);
}

TEST_CASE("5,000 operations on a ring of 8, half cancelled in one turn, each end once") {
  constexpr std::size_t count = 5000;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  rondo::run({.ring_entries = 8}, []() -> task<> {
    std::vector<test::connection> pairs;
    for (std::size_t index = 0; index < count / 2; ++index)
      pairs.push_back(co_await test::connect_pair());
    std::vector<int> endings(count);
    std::vector<rondo::job<test::outcome>> reads;
    const auto read = [&endings](rondo::tcp_stream* from, std::size_t id) -> task<test::outcome> {
      const test::guard counted(endings[id]);
      co_return co_await test::outcome_of(from->receive());
    };
    for (test::connection& pair : pairs) {
      reads.push_back(rondo::spawn(read, &pair.client, reads.size()));
      reads.push_back(rondo::spawn(read, &pair.server, reads.size()));
    }
    co_await rondo::immediate();
    for (std::size_t index = 0; index < count; index += 2) {
      reads[index].cancel();
      REQUIRE(::send(pairs[index / 2].client.native_handle(), "x", 1, 0) == 1);
    }
    const auto ended = co_await rondo::when_all(reads);
    for (std::size_t index = 0; index < count; ++index)
      REQUIRE((endings[index] == 1 && ended[index].cancelled == (index % 2 == 0) &&
               ended[index].what.empty()));
  });
}

LOOP_TEST("a burst larger than the supply of buffers loses nothing while all are held") {
  std::vector<test::connection> pairs;
  for (int index = 0; index < 400; ++index) pairs.push_back(co_await test::connect_pair());
  std::vector<rondo::job<rondo::buffer>> reads;
  for (test::connection& pair : pairs) {
    const std::string sent = test::noise(5000, reads.size());
    REQUIRE(::send(pair.client.native_handle(), sent.data(), sent.size(), 0) == 5000);
    reads.push_back(rondo::spawn([&pair] { return pair.server.receive(); }));
  }
  const auto held = co_await rondo::when_all(reads);
  for (std::size_t index = 0; index < held.size(); ++index)
    REQUIRE((held[index].view() == test::noise(5000, index)));
}

LOOP_TEST("a forked child may exit, gets an error from the old loop, and can make a new one") {
  auto pair = co_await test::connect_pair();
  const int from_pool = co_await rondo::blocking([] { return 1; });
  auto reading = rondo::spawn([&] { return pair.server.receive(); });
  co_await rondo::immediate();

  const auto exiting = test::in_child([&] { pair.server = {}; });
  const auto touching = test::in_child([] { const rondo::timer late(1ms); });
  const auto borrowing =
      test::in_child([&] { rondo::run([&] { return pair.client.write("x"); }); });
  const auto renewing = test::in_child([] {
    rondo::run(exercise);
    std::printf(" %d", rondo::run([] { return rondo::blocking([] { return 42; }); }));
  });
  CHECK((exiting.status == 0 && exiting.output.empty()));
  CHECK_THAT(touching.output, has("a forked child needs a loop of its own"));
  CHECK_THAT(borrowing.output, has("belongs to the loop of another thread or process"));
  CHECK_THAT(renewing.output, has("socket Linux") && has(" 42"));

  co_await pair.client.write("unharmed");
  const rondo::buffer received = co_await reading;
  const int again = co_await rondo::blocking([] { return 1; });
  CHECK((received.view() == "unharmed" && from_pool + again == 2));
}

TEST_CASE("a forked child that returns to its parent's loop gets an error, and runs no task") {
  const auto ran = test::in_child([] {
    rondo::run([]() -> task<> {
      rondo::spawn([]() -> task<> {
        co_await rondo::next_tick();
        std::puts("other task");
      });
      const pid_t pid = ::fork();
      if (pid != 0) ::waitpid(pid, nullptr, 0);
      co_return;
    });
  });
  CHECK(ran.output == "rondo: a forked child returned to its parent's loop\nother task\n");
}

TEST_CASE("a ring size that the kernel would refuse does not change the backend") {
  const rondo::backend usual = rondo::loop().backend();
  for (const unsigned entries : {0U, 20'000U, ~0U})
    CHECK(rondo::loop({.ring_entries = entries}).backend() == usual);
}
