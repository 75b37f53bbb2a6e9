#include <atomic>
#include <cstdlib>
#include <latch>
#include <memory>
#include <rondo/fs.hpp>
#include <rondo/pool.hpp>
#include <rondo/sync.hpp>
#include <thread>

#include "support/child.hpp"
#include "support/test.hpp"

using test::outcome_of;

namespace {

task<> until(const std::atomic<bool>& flag) {
  while (!flag) co_await rondo::sleep(1ms);
}

}  // namespace

LOOP_TEST("a job runs on another thread and gives its value or exception in the poll phase") {
  const auto where = co_await rondo::blocking([] { return std::this_thread::get_id(); });
  CHECK(where != std::this_thread::get_id());
  CHECK(rondo::current_phase() == phase::poll);
  const auto moved = co_await rondo::blocking([](std::unique_ptr<int> given) { return given; },
                                              std::make_unique<int>(6));
  CHECK(*moved == 6);
  const auto ended = co_await outcome_of(rondo::blocking([] { throw std::runtime_error("bad"); }));
  CHECK(ended.what == "bad");
}

LOOP_TEST("four jobs run at once, and files do not wait for them") {
  std::latch all_running(5);
  std::latch may_end(1);
  std::vector<rondo::job<>> jobs;
  for (int count = 0; count < 4; ++count)
    jobs.push_back(rondo::spawn([&] {
      return rondo::blocking([&] {
        all_running.count_down();
        may_end.wait();
      });
    }));
  all_running.arrive_and_wait();
  bool fifth_ran = false;
  const auto fifth = co_await outcome_of(
      rondo::with_timeout(10ms, rondo::blocking([&fifth_ran] { fifth_ran = true; })));
  const std::string name = co_await rondo::fs::read_file("/proc/sys/kernel/ostype");
  const rondo::thread_pool other("other", 1);
  const int elsewhere = co_await other.run([] { return 1; });
  may_end.count_down();
  co_await rondo::when_all(jobs);
  CHECK((fifth.code == errc::timed_out && !fifth_ran));
  CHECK((name == "Linux\n" && elsewhere == 1));
}

LOOP_TEST("a running job is awaited when cancelled, sees the request, and its value wins") {
  for (const bool gives_up : {false, true}) {
    std::atomic<bool> running = false;
    const auto patient = [&](const std::stop_token& stop, int value) {
      running = true;
      while (!stop.stop_requested()) std::this_thread::yield();
      if (gives_up) throw rondo::cancelled{};
      return value;
    };
    const auto ended = co_await rondo::when_any(rondo::blocking(patient, 8), until(running));
    CHECK(std::get<0>(ended) == (gives_up ? std::nullopt : std::optional(8)));
  }
}

LOOP_TEST("10,000 jobs each come back once") {
  std::vector<rondo::job<int>> jobs;
  jobs.reserve(10'000);
  for (int number = 0; number < 10'000; ++number)
    jobs.push_back(rondo::spawn([number] { return rondo::blocking([number] { return number; }); }));
  const auto values = co_await rondo::when_all(jobs);
  for (std::size_t index = 0; index < values.size(); ++index)
    REQUIRE(std::cmp_equal(values[index], index));
}

TEST_CASE("an unref'd job that has begun is still awaited when the loop ends") {
  std::atomic<bool> running = false;
  bool finished = false;
  const auto job = [&](const std::stop_token& stop) {
    running = true;
    while (!stop.stop_requested()) std::this_thread::yield();
    finished = true;
  };
  rondo::run([&] {
    rondo::spawn([&] { return rondo::blocking(job).unref(); });
    return until(running);
  });
  CHECK(finished);
}

TEST_CASE("an abandoned job may end after its loop and its pool, and is then freed") {
  // Such a job may borrow nothing, so it shares these.
  const auto running = std::make_shared<std::atomic<bool>>(false);
  const auto may_end = std::make_shared<std::atomic<bool>>(false);
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watcher = token;
  rondo::run([&]() -> task<> {
    const rondo::thread_pool pool("slow", 1);
    const auto stuck = [running, may_end](const std::shared_ptr<int>& /*held*/) {
      *running = true;
      while (!*may_end) std::this_thread::yield();
    };
    co_await rondo::when_any(pool.run_abandonable(stuck, std::move(token)), until(*running));
  });
  CHECK(!watcher.expired());
  *may_end = true;
  while (!watcher.expired()) std::this_thread::yield();
}

namespace {

/// Stands for a library that has data on each thread, and that `exit` tears down.
struct library {
  static void start() {
    std::atexit([] {
      const int before = calls;
      std::this_thread::sleep_for(50ms);
      std::printf("%d before, %d after", before, calls - before);
      std::fflush(nullptr);
      ::_exit(0);
    });
  }

  static void slow_call() {
    is_entered = true;
    std::this_thread::sleep_for(10ms);
    ++calls;
  }

  static void use_on_this_thread() {
    pthread_key_t key{};
    ::pthread_key_create(&key, [](void* /*value*/) { slow_call(); });
    ::pthread_setspecific(key, &calls);
  }

  static inline std::atomic<int> calls = 0;
  static inline std::atomic<bool> is_entered = false;
};

std::string calls_around_exit(void (*program)()) {
  return test::in_child([program] {
           library::start();
           program();
           std::exit(1);
         })
      .output;
}

}  // namespace

TEST_CASE("no worker runs in a library while exit tears it down") {
  SECTION("an abandoned job ends first") {
    CHECK(calls_around_exit([] {
            static const rondo::thread_pool pool("lasting", 1);
            rondo::run([] {
              return rondo::when_any(pool.run_abandonable(library::slow_call),
                                     until(library::is_entered));
            });
          }) == "1 before, 0 after");
  }
  SECTION("so does a thread whose pool has gone") {
    CHECK(calls_around_exit([] {
            {
              const rondo::thread_pool pool("brief", 1);
              rondo::run([&] { return pool.run(library::use_on_this_thread); });
            }
            while (!library::is_entered) std::this_thread::yield();
          }) == "1 before, 0 after");
  }
  SECTION("the threads of a static pool do not end") {
    CHECK(calls_around_exit([] {
            static const rondo::thread_pool pool("lasting", 1);
            rondo::run([] { return pool.run(library::use_on_this_thread); });
          }) == "0 before, 0 after");
  }
  SECTION("a job that is stuck is left behind") {
    CHECK(calls_around_exit([] {
            static const rondo::thread_pool pool("stuck", 1);
            constexpr auto stuck = [] {
              library::is_entered = true;
              ::pause();
            };
            rondo::run([&] {
              return rondo::when_any(pool.run_abandonable(stuck), until(library::is_entered));
            });
          }) == "0 before, 0 after");
  }
}

TEST_CASE("a pool's size is 1 to 1024") {
  CHECK_THROWS_WITH(rondo::thread_pool("none", 0), has("pool none must have 1 to 1024 threads"));
  const auto ran = test::in_child([] {
    for (const char* const setting : {"1", "1024", "", "0", "1025", "four", "-1", "4x"}) {
      ::setenv("RONDO_THREADPOOL_SIZE", setting, 1);
      try {
        std::printf("%zu ", rondo::detail::configured_pool_size());
      } catch (const rondo::error& refusal) {
        std::printf("%.21s ", refusal.what());
      }
    }
  });
  std::string expected = "1 1024 4 ";
  for (int count = 0; count < 5; ++count) expected += "RONDO_THREADPOOL_SIZE ";
  CHECK(ran.output == expected);
}

LOOP_TEST("workers leave signals to the program's own threads") {
  const bool blocked = co_await rondo::blocking([] {
    sigset_t mask;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    return ::sigismember(&mask, SIGTERM) == 1;
  });
  CHECK(blocked);
}

LOOP_TEST("a long job that follows many brief ones holds up none of those behind it") {
  const rondo::thread_pool pool("mixed", 3);
  for (int round = 0; round < 30; ++round) {
    co_await rondo::with_group([&](rondo::group& brief) {
      for (int count = 0; count < 200; ++count) brief.spawn([&] { return pool.run([] {}); });
    });
    std::latch together(3);
    const auto meet = [&together] { together.arrive_and_wait(); };
    co_await rondo::when_all(pool.run(meet), pool.run(meet), pool.run(meet));
    REQUIRE(together.try_wait());
  }
}
