#include <sys/resource.h>

#include <fstream>
#include <rondo/rondo.hpp>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/mounts.hpp"
#include "support/seccomp.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"
#include "support/timing.hpp"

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

TEST_CASE("on io_uring, files and a receive that has to wait go through the ring") {
  if (rondo::loop().backend() != backend::io_uring) return;
  const auto ran = test::in_child([] {
    rondo::run([]() -> task<> {
      auto pair = co_await test::connect_pair();
      auto reading = rondo::spawn([&pair] { return pair.server.receive(); });
      test::forbid_call(SYS_recvfrom);
      co_await pair.client.write("socket");
      const rondo::buffer received = co_await reading;
      co_await rondo::fs::read_file("/proc/self/comm");
      std::printf("%s, %zu pool jobs", std::string(received.view()).c_str(),
                  rondo::detail::thread_scheduler->mail()->jobs_sent);
    });
  });
  CHECK(ran.output == "socket, 0 pool jobs");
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

LOOP_TEST("a write that can go out does so before any other task runs") {
  auto pair = co_await test::connect_pair();
  auto writing = rondo::spawn([&pair] { return pair.client.write("now"); });
  std::array<char, 8> bytes{};
  CHECK(writing.done());
  CHECK(::recv(pair.server.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT) == 3);
}

VIRTUAL_TEST("connections and bytes that are waiting are taken in a few turns") {
  auto listener = test::listen_on_loopback();
  std::vector<rondo::tcp_stream> ends;
  while (ends.size() < 300)
    ends.push_back(co_await rondo::tcp_stream::connect(listener.local_address()));
  const std::string bytes = test::noise(30'000);
  co_await ends.front().write(bytes);

  const test::turn_counter counter;
  while (ends.size() < 600) ends.push_back(co_await listener.accept());
  std::array<char, 100> piece{};
  for (std::size_t left = bytes.size(); left > 0;) left -= co_await ends[300].read(piece);
  CHECK(counter.turns <= 4);
}

TEST_CASE("an idle loop is not counted as waiting for a disk") {
  const auto blocked_now = [] {
    std::ifstream totals("/proc/stat");
    std::string word;
    while (totals >> word && word != "procs_blocked") continue;
    totals >> word;
    return word != "0";
  };
  io_uring probe{};
  constexpr unsigned can_say_so = 1U << 17;
  if (::io_uring_queue_init(1, &probe, 0) == 0) ::io_uring_queue_exit(&probe);
  if ((probe.features & can_say_so) == 0) {
    WARN("this kernel has no IORING_FEAT_NO_IOWAIT");
    return;
  }

  // Other programs may really wait for a disk now and then, but the loop would do so all the time.
  const auto sees_none_blocked = [blocked_now] {
    for (int tries = 0; tries < 2000; ++tries) {
      ::usleep(10'000);
      if (!blocked_now()) return true;
    }
    return false;
  };
  CHECK(rondo::run([&]() -> task<bool> {
    auto pair = co_await test::connect_pair();
    const auto ended =
        co_await rondo::when_any(pair.server.receive(), rondo::blocking(sees_none_blocked));
    co_return *std::get<1>(ended);
  }));
}

TEST_CASE("the addresses of a killed process can be bound at once") {
  const test::scratch_folder folder;
  for (int round = 0; round < 10; ++round) {
    const auto killed = test::in_child([&] {
      rondo::run([&]() -> task<> {
        auto tcp = test::listen_on_loopback();
        auto udp = rondo::udp_socket::bind("127.0.0.1", 0);
        auto local = rondo::unix_listener::bind(folder / "stream");
        auto datagrams = rondo::unix_datagram::bind(folder / "datagrams");
        std::printf("%d %d", tcp.local_address().port(), udp.local_address().port());
        std::fflush(stdout);
        std::array<char, 1> byte{};
        const auto die = []() -> task<> {
          co_await rondo::sleep(2ms);
          ::raise(SIGKILL);
        };
        co_await rondo::when_all(tcp.accept(), udp.receive_from(byte), local.accept(),
                                 datagrams.receive_from(byte), die());
      });
    });
    std::uint16_t tcp = 0;
    std::uint16_t udp = 0;
    REQUIRE(std::sscanf(killed.output.c_str(), "%hu %hu", &tcp, &udp) == 2);
    CHECK(rondo::udp_socket::bind("127.0.0.1", udp).is_open());
    CHECK(rondo::tcp_listener::bind("127.0.0.1", tcp).is_open());
    CHECK(rondo::unix_listener::bind(folder / "stream").is_open());
    CHECK(rondo::unix_datagram::bind(folder / "datagrams").is_open());
  }
}

TEST_CASE("the loop runs on while a file system keeps an open, a read or a close waiting") {
  const test::scratch_folder folder;
  const auto ran = test::in_child([&] {
    auto ends = rondo::unix_stream::pair();
    if (!test::enter_own_mount_namespace() ||
        !test::asking_file_system::mount(folder.path(), ends.first.native_handle()))
      throw std::runtime_error("no FUSE");
    const auto read_twice = [&]() -> task<> {
      // The second time the name is cached, so the kernel would try the open in place.
      for (int round = 0; round < 2; ++round) {
        const std::string text = co_await rondo::fs::read_file(folder / "file");
        std::printf("%s ", text.c_str());
      }
    };
    rondo::run(
        [&] { return rondo::when_any(rondo::copy(ends.second, ends.second), read_twice()); });
  });
  if (ran.output == "no FUSE\n")
    WARN("mounting FUSE is not allowed here");
  else
    CHECK(ran.output == "data data ");
}

LOOP_TEST("large cached reads are not copied on the loop's thread") {
  constexpr std::size_t size = std::size_t{128} << 20;
  const test::scratch_folder folder;
  auto file =
      co_await rondo::fs::open(folder / "large", {.read = true, .write = true, .create = true});
  co_await file.truncate(size);
  std::string bytes(size, 'x');
  co_await file.read_at(bytes, 0);

  const auto loop_before = test::cpu_time();
  const auto all_before = test::cpu_time(CLOCK_PROCESS_CPUTIME_ID);
  const std::size_t count = co_await file.read_at(bytes, 0);
  CHECK(count == size);
  CHECK(2 * (test::cpu_time() - loop_before) <
        test::cpu_time(CLOCK_PROCESS_CPUTIME_ID) - all_before);
}

TEST_CASE("a file call at the limit on threads says so") {
  const auto ran = test::in_child([] {
    test::become_ordinary_user();
    const rlimit none{.rlim_cur = 0, .rlim_max = 0};
    ::setrlimit(RLIMIT_NPROC, &none);
    rondo::run([] { return rondo::fs::stat("/proc"); });
  });
  CHECK(ran.output == "start a thread for pool rondo-files: Resource temporarily unavailable\n");
}

TEST_CASE("no handle takes the number of a standard stream that is closed") {
  const auto ran = test::in_child([] {
    const int report = ::dup(STDOUT_FILENO);
    const auto close_all = [] {
      for (int fd = 0; fd < 3; ++fd) ::close(fd);
    };
    std::vector<int> numbers;
    close_all();
    auto listener = test::listen_on_loopback();
    numbers.push_back(listener.native_handle());
    close_all();
    rondo::run([&]() -> task<> {
      numbers.push_back(rondo::loop::current().descriptor());
      for (int fd = 0; fd < 3; ++fd)
        if (::write(fd, "x", 1) >= 0 || errno != EBADF) numbers.push_back(fd);
      close_all();
      const auto client = co_await rondo::tcp_stream::connect(listener.local_address());
      close_all();
      const auto server = co_await listener.accept();
      close_all();
      const auto file = co_await rondo::fs::open("/dev/null");
      close_all();
      const auto pipe = rondo::make_pipe();
      close_all();
      auto pair = rondo::unix_stream::pair();
      co_await pair.first.send_descriptor("x", report);
      close_all();
      std::array<char, 1> byte{};
      const auto passed = co_await pair.second.receive_descriptors(byte);
      close_all();
      const rondo::signal_watcher signals(SIGUSR1);
      for (const int each :
           {client.native_handle(), server.native_handle(), file.native_handle(),
            pipe.first.native_handle(), pipe.second.native_handle(), pair.first.native_handle(),
            pair.second.native_handle(), passed.descriptors.at(0).get(), signals.native_handle()})
        numbers.push_back(each);
    });
    ::dprintf(report, "%zu above %d", numbers.size(), std::min(std::ranges::min(numbers) - 1, 2));
  });
  CHECK(ran.output == "11 above 2");
}
