// Plays an older kernel by refusing what it would lack. backend_test.cpp refuses the ring itself.

#include <poll.h>

#include <rondo/fs.hpp>
#include <rondo/io.hpp>
#include <rondo/os/command.hpp>
#include <rondo/sync.hpp>
#include <thread>

#include "faults/faults.hpp"
#include "support/child.hpp"
#include "support/data.hpp"
#include "support/seccomp.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

namespace fs = rondo::fs;
using rondo::command;
using test::outcome_of;

using faults::setups_refused;
using faults::unknown_setup_flags;

namespace {

/// A child of `in_child` cannot use Catch2, so it prints what does not hold.
void expect(bool holds, const char* what) {
  if (!holds) std::printf("not so: %s\n", what);
}

/// Runs `body` in a child, which must find nothing amiss.
void check_in_child(std::invocable auto body) {
  const test::child_result ran = test::in_child(body);
  INFO(ran.output);
  CHECK(ran.output.empty());
  CHECK(ran.status == 0);
}

/// Runs `body` on the ring of Linux 5.19, and then on that of 6.0.
void check_on_early_rings(void (*body)()) {
  if (rondo::loop().backend() != rondo::backend::io_uring) return;
  constexpr unsigned deferral = IORING_SETUP_DEFER_TASKRUN;
  for (const unsigned unknown : {deferral | IORING_SETUP_SINGLE_ISSUER, deferral}) {
    check_in_child([unknown, body] {
      unknown_setup_flags = unknown;
      ::setenv("RONDO_BACKEND", "io_uring", 1);
      body();
      expect(setups_refused > 0, "the newer flags were tried first");
    });
  }
}

void refuse_group_signals() {
  constexpr unsigned whole_group = 4;
  test::refuse_argument(SYS_pidfd_send_signal, 3, whole_group, EINVAL);
}

task<> stream_through_deadlines() {
  auto pair = co_await test::connect_pair();
  pair.client.set_send_buffer_size(20'000);
  const std::string bytes = test::noise(2 << 20);
  const auto idle = co_await outcome_of(rondo::with_timeout(1ms, pair.server.receive()));
  expect(idle.code == errc::timed_out, "an idle receive times out");
  auto sender = rondo::spawn([&] { return test::write_and_shut_down(pair.client, bytes); });
  std::string received;
  for (bool more = true; more;) {
    const auto got =
        co_await rondo::as_result(rondo::with_deadline(rondo::now(), pair.server.receive()));
    if (got) received += got->view();
    more = got ? !got->empty() : got.error() == errc::timed_out;
  }
  co_await sender;
  expect(received == bytes, "cancelled receives lose nothing");
}

task<> close_while_receiving() {
  auto pair = co_await test::connect_pair();
  auto reading = rondo::spawn([&] { return outcome_of(pair.server.receive()); });
  co_await rondo::sleep(1ms);
  pair.server.close();
  // Blocking shows that the end went out with no further turn of the loop.
  pollfd peer{.fd = pair.client.native_handle(), .events = POLLRDHUP, .revents = 0};
  expect(::poll(&peer, 1, 10'000) == 1, "the peer sees the end");
  const test::outcome ended = co_await reading;
  expect(ended.code == errc::closed, "the receive is ended");
}

task<> use_a_file_and_a_worker() {
  const test::scratch_folder folder;
  co_await fs::write_file(folder / "old", "by the ring");
  co_await fs::copy_file(folder / "old", folder / "new");
  const std::string copied = co_await fs::read_file(folder / "new");
  expect(copied == "by the ring", "files are written and read");
}

/// Sends most of a cached file, and gives the count of jobs that went to worker threads for it.
task<std::size_t> send_cached_file() {
  const std::string bytes = test::noise(500'000);
  fs::temp_file made = co_await fs::make_temp_file();
  co_await fs::remove(made.path);
  co_await made.file.write(bytes);
  auto pair = co_await test::connect_pair();
  auto reading = rondo::spawn([&] { return test::read_to_end(pair.server); });
  const std::size_t& jobs = rondo::detail::thread_scheduler->mail()->jobs_sent;
  const std::size_t before = jobs;
  const std::uint64_t sent = co_await rondo::send_file(pair.client, made.file, 7, 400'000);
  co_await pair.client.shutdown();
  const std::string received = co_await reading;
  expect(sent == 400'000 && received == bytes.substr(7, 400'000), "the bytes arrive");
  co_return jobs - before;
}

}  // namespace

TEST_CASE("a ring without deferred task work streams, cancels, closes and does files") {
  check_on_early_rings([] {
    for (const auto body :
         {stream_through_deadlines, close_while_receiving, use_a_file_and_a_worker})
      rondo::run({.ring_entries = 8}, body);
  });
}

TEST_CASE("a ring without deferred task work wakes the loop that it is embedded in") {
  check_on_early_rings([] {
    rondo::loop guest;
    auto pipe = rondo::make_pipe();
    const rondo::unique_fd sink = pipe.second.release();
    const auto reading = rondo::spawn([&] { return pipe.first.receive(); });
    pollfd watched{.fd = guest.descriptor(), .events = POLLIN, .revents = 0};
    guest.run_nowait();
    const std::jthread writer([&sink] {
      std::this_thread::sleep_for(10ms);
      expect(::write(sink.get(), "x", 1) == 1, "the pipe takes a byte");
    });
    while (guest.run_nowait()) ::poll(&watched, 1, guest.timeout());
    expect(reading.done(), "the read ends");
  });
}

TEST_CASE("without epoll_pwait2, a wait is rounded up and does not spin") {
  for (const int number : {ENOSYS, EPERM}) {
    check_in_child([number] {
      test::refuse_call(SYS_epoll_pwait2, number);
      rondo::loop host({.backend = rondo::backend::epoll});
      const auto began = std::chrono::steady_clock::now();
      const auto sleeping = rondo::spawn([] { return rondo::sleep(2900us); });
      int iterations = 1;
      while (host.run_once()) ++iterations;
      expect(std::chrono::steady_clock::now() - began >= 2900us, "the timer is not early");
      expect(sleeping.done() && iterations <= 2, "the loop wakes once");
    });
  }
}

TEST_CASE("without group signals by pidfd, a group is killed until its leader is waited for") {
  check_in_child([] {
    refuse_group_signals();
    rondo::run([]() -> task<> {
      // The leader exits at once. The sleeper holds this pipe, whose end shows that it is gone.
      auto pipe = rondo::make_pipe();
      command job = command::shell("sleep 60 & echo started >&3");
      job.process_group().pass(3, pipe.second.native_handle());
      rondo::child_process child = co_await job.spawn();
      co_await pipe.first.receive();
      expect(child.kill_group(), "the signal is sent");
      co_await child.wait();
      const rondo::captured_output ran = co_await job.capture({.timeout = 50ms});
      expect(ran.timed_out, "the sleeper outlasts the capture");
      pipe.second.close();
      co_await rondo::with_timeout(30s, test::read_to_end(pipe.first));
    });
  });
}

TEST_CASE("without group signals by pidfd, a number that may have been reused is not signalled") {
  check_in_child([] {
    refuse_group_signals();
    test::forbid_call(SYS_kill);
    rondo::run([]() -> task<> {
      rondo::child_process child = co_await command("true").process_group().spawn();
      co_await child.wait();
      expect(!child.kill_group(), "nothing is sent");
    });
  });
}

TEST_CASE("without close_range and faccessat2, a child is found and inherits nothing") {
  check_in_child([] {
    test::refuse_call(SYS_close_range, ENOSYS);
    test::refuse_call(SYS_faccessat2, ENOSYS);
    rondo::run([]() -> task<> {
      const rondo::unique_fd inheritable(::open("/dev/null", O_RDONLY));
      const command lister("sh", "-c", "ls /proc/$$/fd; :");
      const rondo::captured_output ran = co_await lister.capture();
      expect(inheritable && ran.output == "0\n1\n2\n", "only the standard three are open");
    });
  });
}

TEST_CASE("without a call on pidfds, no program is started and the error says why") {
  struct row {
    int call;
    int error;
    std::string name;
  };
  for (const row& each : {row{SYS_pidfd_open, ENOSYS, "pidfd_open"},
                          row{SYS_pidfd_send_signal, EPERM, "pidfd_send_signal"},
                          row{SYS_waitid, EINVAL, "waitid on a pidfd"}}) {
    const auto ran = test::in_child([&each] {
      test::refuse_call(each.call, each.error);
      // An attempt to start it would fail in other words.
      rondo::run([] { return command("/no/program").run(); });
    });
    CHECK(ran.output == "spawn /no/program, " + each.name +
                            " (rondo needs Linux 5.4): " + std::strerror(each.error) + '\n');
  }
}

TEST_CASE("without copy_file_range or SEEK_DATA, a copy has the same bytes") {
  for (const bool finds_holes : {true, false}) {
    check_in_child([finds_holes] {
      test::refuse_call(SYS_copy_file_range, EXDEV);
      if (!finds_holes) {
        test::refuse_argument(SYS_lseek, 2, SEEK_DATA, EINVAL);
        test::refuse_argument(SYS_lseek, 2, SEEK_HOLE, EINVAL);
      }
      rondo::run([]() -> task<> {
        const test::scratch_folder folder;
        const std::string bytes = test::noise(600'000);
        fs::file source = co_await fs::open(folder / "old", {.write = true, .create = true});
        co_await source.write_at(bytes, 0);
        co_await source.write_at(bytes, 2'000'000);
        co_await fs::copy_file(folder / "old", folder / "new");
        const std::string copied = co_await fs::read_file(folder / "new");
        expect(copied == bytes + std::string(1'400'000, '\0') + bytes, "the copy is the same");
      });
    });
  }
}

TEST_CASE("without RENAME_NOREPLACE, an exclusive copy is made and still replaces nothing") {
  check_in_child([] {
    test::refuse_argument(SYS_renameat2, 4, RENAME_NOREPLACE, EINVAL);
    rondo::run([]() -> task<> {
      const test::scratch_folder folder;
      co_await fs::write_file(folder / "old", "first");
      co_await fs::copy_file(folder / "old", folder / "new", {.exclusive = true});
      // As when the name is taken after copy_file has looked.
      fs::file other = co_await fs::open("/proc/version");
      const fs::file_status status = co_await other.stat();
      auto late = rondo::detail::copy_regular_file("copy", other.native_handle(), status,
                                                   folder / "new", {.exclusive = true});
      const test::outcome ended = co_await outcome_of(std::move(late));
      const std::string copied = co_await fs::read_file(folder / "new");
      expect(ended.code == std::errc::file_exists && copied == "first", "the first copy stays");
      expect(folder.size() == 2, "nothing is left behind");
    });
  });
}

TEST_CASE("without RWF_NOWAIT, send_file has a worker load each piece") {
  check_in_child([] {
    test::refuse_call(SYS_preadv2, EOPNOTSUPP);
    expect(rondo::run(send_cached_file) == 1, "the one piece is loaded first");
  });
}

TEST_CASE("without sendfile, send_file copies") {
  for (const int number : {EINVAL, ENOSYS}) {
    check_in_child([number] {
      test::refuse_call(SYS_sendfile, number);
      rondo::run(send_cached_file);
    });
  }
}
