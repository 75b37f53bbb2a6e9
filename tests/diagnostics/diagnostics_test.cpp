#include <atomic>
#include <latch>
#include <rondo/diagnostics.hpp>
#include <rondo/pool.hpp>
#include <rondo/sync.hpp>
#include <sstream>

#include "support/child.hpp"
#include "support/data.hpp"
#include "support/test.hpp"

namespace {

task<> block_until(const std::atomic<int>& reports, int count) {
  while (reports < count) ::usleep(1000);
  co_return;
}

task<> culprit(const std::atomic<int>* reports, int count) {
  co_await rondo::immediate();
  co_await block_until(*reports, count);
}

constexpr int inner_line = __LINE__ + 1;
task<> inner_wait(rondo::channel<int> from) { co_await from.receive(); }

task<> outer_wait(rondo::channel<int> from) {
  co_await rondo::with_timeout(1h, rondo::when_any(inner_wait(from), rondo::sleep(1h).unref()));
}

task<> middle_wait(rondo::channel<int> from) { co_await outer_wait(from); }

task<> nested(int depth) {
  if (depth == 0) co_await rondo::sleep(1h);
  if (depth > 0) co_await rondo::when_all(nested(depth - 1));
}

task<> work_for(rondo::duration length) {
  rondo::advance_clock(length);
  co_return;
}

test::trace lines_of(const std::string& text) {
  test::trace lines;
  std::istringstream input(text);
  for (std::string line; std::getline(input, line);) lines.push_back(line);
  return lines;
}

}  // namespace

LOOP_TEST("a stall is reported once, while it lasts, with the task, its function and the phase") {
  std::atomic<int> reports = 0;
  std::array<rondo::stall, 2> found{};
  const rondo::stall_detector detector(200ms, [&](const rondo::stall& stall) {
    found.at(static_cast<std::size_t>(reports.load())) = stall;
    ++reports;
  });
  co_await rondo::spawn(culprit, &reports, 1);
  ::usleep(400'000);
  co_await rondo::sleep(400ms);
  CHECK(reports == 1);
  co_await rondo::spawn(culprit, &reports, 2);
  CHECK((found[0].phase == phase::check && found[0].length >= 200ms));
  CHECK_THAT(found[0].function.function_name(), has("block_until"));
  CHECK_THAT(found[0].task.function_name(), has("culprit"));
  CHECK_THAT(found[1].text, has("ms in the check phase, in ") && has("block_until") &&
                                has("diagnostics_test.cpp") && has("culprit"));
}

TEST_CASE("a loop that is not being run is not stalled, and the detector may outlive it") {
  std::atomic<int> reports = 0;
  std::optional<rondo::loop> host(std::in_place);
  host->run();
  const rondo::stall_detector detector(4ms, [&](const rondo::stall& /*stall*/) { ++reports; });
  ::usleep(30'000);
  host.reset();
  ::usleep(30'000);
  CHECK(reports == 0);
}

VIRTUAL_TEST("a dump shows each task's chain of awaits, its wait, and what keeps the loop alive") {
  const rondo::channel<int> empty(0);
  auto waiting = rondo::spawn(middle_wait, empty);
  const test::trace lines = lines_of(rondo::dump_tasks());
  REQUIRE(lines.size() == 8);
  CHECK_THAT(lines[0], has("task ") && has("test_body") && has("[running or ready]"));
  CHECK_THAT(lines[1], has("task ") && has("middle_wait"));
  CHECK_THAT(lines[2], has("  in ") && has("outer_wait") && has("diagnostics_test.cpp:"));
  CHECK(lines[3] == "  with_timeout [keeps the loop alive]");
  CHECK(lines[4] == "    when_any");
  CHECK_THAT(lines[5], has("      task ") && has("inner_wait") &&
                           has("diagnostics_test.cpp:" + std::to_string(inner_line)));
  CHECK(lines[6] == "        waits: receive from a channel");
  CHECK(lines[7] == "      waits: an unref'd sleep");
  waiting.cancel();
  CHECK_THAT(rondo::dump_tasks(), has("[cancelled]"));
  co_return;
}

VIRTUAL_TEST("a dump of a very deep tree grows only with its size") {
  auto deep = rondo::spawn(nested, 20'000);
  co_await rondo::immediate();
  const std::string text = rondo::dump_tasks();
  CHECK((lines_of(text).size() == 40'003 && text.size() < 40'003 * 400));
  deep.cancel();
}

TEST_CASE("a signal brings a dump, and watching for it keeps nothing alive") {
  const auto ran = test::in_child([] {
    rondo::run([]() -> task<> {
      rondo::dump_tasks_on_signal();
      ::raise(SIGUSR1);
      co_await rondo::sleep(50ms);
    });
  });
  CHECK(ran.status == 0);
  CHECK_THAT(ran.output, has("waits: sleep [keeps the loop alive]"));
}

VIRTUAL_TEST("metrics give the time in each phase, the utilisation and the lag") {
  rondo::loop_monitor monitor(100ms);
  rondo::advance_clock(1ms);
  co_await rondo::immediate();
  rondo::advance_clock(149ms);
  co_await rondo::sleep(1850ms);
  rondo::advance_clock(500ms);
  const rondo::loop_metrics seen = monitor.metrics();
  CHECK(seen.time_in(phase::main) == 1ms);
  CHECK(seen.time_in(phase::check) == 149ms);
  CHECK(seen.time_in(phase::timers) == 500ms);
  CHECK((seen.waiting == 1850ms && seen.utilisation == 0.26 && seen.iterations == 20));
  CHECK((seen.lag_samples == 19 && seen.lag_p90 == 0ms && seen.lag_p99 == 50ms));
  const std::string text = to_prometheus(seen);
  CHECK_THAT(text, has("# TYPE rondo_loop_iterations_total counter\n"
                       "rondo_loop_iterations_total 20\n") &&
                       has("rondo_loop_phase_seconds_total{phase=\"check\"} 0.149\n") &&
                       has("rondo_loop_lag_seconds{quantile=\"1\"} 0.05\n") &&
                       has("rondo_loop_lag_seconds_count 19\n"));
  monitor.reset_lag();
  CHECK(monitor.metrics().lag_max == 0ms);
}

LOOP_TEST("metrics count tasks, operations in flight and the pools' queues") {
  rondo::loop_monitor monitor;
  const rondo::thread_pool pool("a \"b\"\n", 1);
  std::latch running(1);
  std::latch may_end(1);
  auto jobs = rondo::spawn([&] {
    const auto first = [&] {
      running.count_down();
      may_end.wait();
    };
    return rondo::when_all(pool.run(first), pool.run([] {}), pool.run([] {}));
  });
  running.wait();
  const rondo::loop_metrics seen = monitor.metrics();
  may_end.count_down();
  co_await jobs;
  CHECK((seen.tasks == 2 && seen.operations_in_flight == 3));
  CHECK((seen.pools.at(pool.name()).queued == 2 && seen.pools.at(pool.name()).running == 1));
  CHECK_THAT(to_prometheus(seen), has(R"(rondo_pool_queued_jobs{pool="a \"b\"\n"} 2)"));
}

TEST_CASE("a percentile is never too low, and at most a sixteenth too high") {
  test::dice dice(1);
  for (int count = 0; count < 1000; ++count) {
    const rondo::duration value(dice.below(2ULL << dice.below(61)));
    rondo::detail::histogram samples;
    samples.add(value);
    samples.add(rondo::duration(1LL << 62));
    REQUIRE((samples.percentile(0.5) >= value && samples.percentile(0.5) <= value + value / 16));
  }
}

VIRTUAL_TEST("a trace has phases with the tasks that ran in them, up to its capacity") {
  const rondo::trace_recorder recorder;
  const rondo::trace_recorder small(2);
  co_await rondo::immediate();
  rondo::advance_clock(1us);
  rondo::spawn(work_for, 2500ns);
  co_await rondo::sleep(1ms);
  const test::trace lines = lines_of(recorder.to_json());
  const auto line_with = [&lines](const std::string& text) {
    for (const std::string& line : lines)
      if (line.find(text) != std::string::npos) return line;
    return std::string();
  };
  CHECK(lines.front() == R"({"displayTimeUnit":"ns","traceEvents":[)");
  CHECK(lines.back() == "]}");
  CHECK_THAT(line_with(R"("cat":"phase","name":"check")"), has(R"("ts":0.000,"dur":3.500},)"));
  CHECK_THAT(line_with("work_for"), has(R"("cat":"task")") && has(R"("ts":1.000,"dur":2.500},)"));
  CHECK_THAT(line_with(R"("ts":1003.500)"), has(R"("name":"poll")"));
  CHECK((small.full() && lines_of(small.to_json()).size() == 4));
}

TEST_CASE("functions go by their qualified names, whichever compiler spelled them") {
  using rondo::detail::short_name;
  CHECK(short_name(
            "static rondo::task<std::pair<A, B> > a::b<T>::f(void (*)(int), T) [with T = int]") ==
        "a::b<T>::f");
  CHECK(short_name("rondo::task<> (anonymous namespace)::g(int) const") ==
        "(anonymous namespace)::g");
  CHECK(short_name("main()::<lambda(int, char)>") == "main()::<lambda(int, char)>");
  CHECK(short_name("poll") == "poll");
}

VIRTUAL_TEST("a dump names every kind of wait") {
  const rondo::timer alarm(1h);
  rondo::completion<int> callback;
  const auto kept = callback.callback();
  const auto fill_a_group = [](rondo::group& full) -> task<> {
    full.spawn(test::value_after, 1h, 0);
    co_await full.vacancy();
  };
  auto waiting = rondo::spawn([&] {
    return rondo::when_all(alarm, callback, rondo::idle().unref(), rondo::next_tick(),
                           rondo::finally(rondo::shield(rondo::sleep(1s)), rondo::immediate()),
                           rondo::with_group({.limit = 1}, fill_a_group));
  });
  const std::string dump = rondo::dump_tasks();
  for (const char* line : {"wait for a timer [keeps", "wait for a callback [keeps",
                           "an unref'd wait for the idle phase\n", "wait for the next tick",
                           "finally\n", "shield\n", "wait for room in a group"})
    CHECK_THAT(dump, has(line));
  waiting.cancel();
  const auto ended = co_await rondo::as_result(waiting);
  CHECK(ended.error() == std::errc::operation_canceled);
}
