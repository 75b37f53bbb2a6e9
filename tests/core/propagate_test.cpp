#include <chrono>
#include <ios>
#include <rondo/lowlevel.hpp>
#include <rondo/sync.hpp>
#include <string>

#include "faults/faults.hpp"
#include "support/test.hpp"

using rondo::lowlevel::fail_with;
using rondo::lowlevel::propagate;

namespace {

/// `depth` tasks that each pass on what `bottom` comes to, and count their locals in `destroyed`.
task<int> passed_on(int depth, task<int> bottom, int& destroyed) {
  const test::guard local(destroyed);
  if (depth == 0) co_return co_await propagate(std::move(bottom));
  co_return 1 + co_await propagate(passed_on(depth - 1, std::move(bottom), destroyed));
}

task<int> refuse_after(std::chrono::seconds wait, std::error_code code) {
  if (wait > 0s) co_await propagate(rondo::sleep(wait));
  co_await fail_with(rondo::error(code, "be refused"));
  co_return 0;
}

task<int> throw_late() {
  co_await test::fail_after(1s, "thrown");
  co_return 0;
}

task<int> refuse_when_cancelled() {
  co_await test::outcome_of(rondo::sleep(1h));
  co_await fail_with(rondo::error(errc::lagged, "be refused"));
  co_return 0;
}

/// It passes on a `cancelled` that was caught elsewhere.
struct rethrower final : rondo::lowlevel::operation {
  rethrower() noexcept = default;
  [[nodiscard]] std::string describe() const override { return "rethrow"; }
  bool start() override { throw rondo::cancelled{}; }
};

}  // namespace

VIRTUAL_TEST("propagate gives a value, and a plain await throws what it passed on") {
  int destroyed = 0;
  const int value = co_await passed_on(3, test::value_after(1s, 4), destroyed);
  CHECK((value == 7 && destroyed == 4));
  for (const auto wait : {0s, 1s}) {
    for (const int depth : {0, 3, 1000}) {
      destroyed = 0;
      const test::outcome ended =
          co_await test::outcome_of(passed_on(depth, refuse_after(wait, errc::lagged), destroyed));
      CHECK((ended.code == errc::lagged && destroyed == depth + 1));
      CHECK_THAT(ended.what, has("be refused"));
    }
  }
  const test::outcome thrown = co_await test::outcome_of(passed_on(3, throw_late(), destroyed));
  CHECK(thrown.what == "thrown");
}

VIRTUAL_TEST("a failure or a cancellation that is propagated to as_result throws nothing") {
  for (const auto wait : {0s, 1s, 3s}) {
    for (const int depth : {0, 1000}) {
      int destroyed = 0;
      faults::so_far = {};
      const rondo::result<int> ended = co_await rondo::as_result(
          rondo::with_timeout(2s, passed_on(depth, refuse_after(wait, errc::lagged), destroyed)));
      CHECK(ended.error() == (wait < 2s ? errc::lagged : errc::timed_out));
      CHECK((faults::so_far.exceptions == 0 && destroyed == depth + 1));
    }
  }
}

VIRTUAL_TEST("propagate keeps an error of another category, and the end of a job") {
  int destroyed = 0;
  const std::error_code foreign = std::make_error_code(std::io_errc::stream);
  const rondo::result<int> ended =
      co_await rondo::as_result(passed_on(1, refuse_after(1s, foreign), destroyed));
  CHECK(ended.error() == foreign);
  auto failing = rondo::spawn(refuse_after, 1s, make_error_code(errc::lagged));
  auto stopped = rondo::spawn(refuse_after, 1s, make_error_code(errc::lagged));
  stopped.cancel();
  const test::outcome failure = co_await test::outcome_of(std::move(failing));
  const test::outcome cancellation = co_await test::outcome_of(std::move(stopped));
  CHECK_THAT(failure.what, has("be refused"));
  CHECK(cancellation.code == std::errc::operation_canceled);
}

VIRTUAL_TEST("fail_with wins over a cancellation, as a throw does") {
  const rondo::result<int> ended =
      co_await rondo::as_result(rondo::with_timeout(1s, refuse_when_cancelled()));
  CHECK(ended.error() == errc::lagged);
}

VIRTUAL_TEST("a task that propagates a stored cancellation has not failed") {
  auto running = rondo::lowlevel::to_operation(rondo::lowlevel::to_task(rethrower()));
  bool is_unwound = false;
  try {
    co_await running;
  } catch (const rondo::cancelled&) {
    is_unwound = true;
  }
  CHECK(is_unwound);
  CHECK((running.was_cancelled() && !running.failed()));
}

VIRTUAL_TEST("an endless run of propagated failures still gives way, and can be cancelled") {
  long rounds = 0;
  const auto retry = [&rounds]() -> task<> {
    while (true) {
      try {
        co_await refuse_after(0s, errc::lagged);
      } catch (const rondo::error&) {
        ++rounds;
      }
    }
  };
  co_await rondo::when_any(retry(), rondo::immediate());
  CHECK(rounds > 0);
}
