#pragma once

#include <algorithm>
#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <rondo/diagnostics/task_dump.hpp>
#include <rondo/sim/world.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo::sim {

/// Makes a world and drives it: the seed picks a host that has something to do, and when none has,
/// the clock jumps to the next event.
class runner {
 public:
  runner(const options& given, std::function<task<>(world&)> test) : world_(given) {
    world_.add("test", [this, test = std::move(test)] { return test(world_); });
  }

  /// Goes on until the test's function has returned.
  report run() {
    const host& test = world_.own_host();
    while (test.is_running() && !test.process_->is_main_done()) step();
    if (!test.is_running() && !test.has_ended_) fail("the test's own host was crashed");
    time().note(test.name(), "ends");
    return world_.so_far();
  }

 private:
  [[nodiscard]] detail::timeline& time() noexcept { return world_.system_.time; }

  void step() {
    time_point next = time().next_due();
    ready_.clear();
    for (const std::unique_ptr<host>& each : world_.hosts_) {
      const time_point due = each->is_running() ? each->process_->next_due() : time_point::max();
      if (due <= time().now()) ready_.push_back(each.get());
      next = std::min(next, due);
    }
    if (ready_.empty()) return jump_to(next);
    host& chosen = *ready_[time().luck.below(ready_.size())];
    if (const std::exception_ptr thrown = chosen.turn()) fail(chosen, thrown);
    count_busy_turn();
  }

  void jump_to(time_point next) {
    if (next == time_point::max()) fail("deadlock: every task waits for another", dump());
    const time_point limit = world_.options_.time_limit.after(detail::timeline::start);
    time().advance_to(std::min(next, limit));
    if (next > limit) fail("it is past the time limit", dump());
    busy_turns_ = 0;
  }

  // A task that polls would otherwise stop the clock, and wait for ever for what the clock brings.
  void count_busy_turn() {
    constexpr std::uint64_t turns_per_millisecond = 1000;
    constexpr std::uint64_t most_turns = 10'000'000;
    if (++busy_turns_ % turns_per_millisecond == 0)
      time().advance_to(time().now() + std::chrono::milliseconds(1));
    if (busy_turns_ == most_turns) fail("a task has spun for ten million turns", dump());
  }

  std::string dump() {
    std::string text;
    for (const std::unique_ptr<host>& each : world_.hosts_) {
      text += "\nhost " + each->name();
      if (!each->is_running()) {
        text += each->has_ended_ ? " has ended\n" : " is down\n";
        continue;
      }
      const detail::hosted_loop::scope inside(*each->process_, world_.system_.current);
      text += ":\n" + dump_tasks();
    }
    return text;
  }

  [[nodiscard]] std::string explain(const std::string& cause) const {
    const std::string seed = std::to_string(world_.seed());
    return "seed " + seed + " failed at " + detail::to_seconds(world_.elapsed()) + ": " + cause +
           " (replay it with RONDO_SIM_SEED=" + seed + ")";
  }

  [[noreturn]] void fail(const std::string& cause, const std::string& details = {}) {
    throw failure(explain(cause) + details, world_.so_far());
  }

  [[noreturn]] void fail(const host& culprit, const std::exception_ptr& thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::exception& known) {
      fail("host " + culprit.name() + " threw: " + known.what());
    } catch (...) {
      // Such as that of a failed REQUIRE, which the test framework has to see as it is.
      write_log(log_level::error, explain("host " + culprit.name() + " threw"));
      throw;
    }
  }

  world world_;
  std::vector<host*> ready_;
  /// Since the world last waited.
  std::uint64_t busy_turns_ = 0;
};

}  // namespace rondo::sim
