#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <memory>
#include <rondo/cluster/process_table.hpp>
#include <string>
#include <utility>

namespace rondo::cluster::internal {

/// The workers of one build. Each of its places is kept filled until it is retired.
class generation {
 public:
  /// One that is `on_trial` fails at its first worker that ends without getting ready.
  generation(process_table& table, std::size_t places, bool on_trial)
      : table_(table),
        program_(table.started_as.path),
        unready_(places),
        open_(places),
        on_trial_(on_trial) {}

  static void start(const std::shared_ptr<generation>& self, group& tasks) {
    for (std::size_t count = self->open_; count > 0; --count)
      tasks.spawn(&generation::keep_filled, self, &tasks);
  }

  /// Every place has had a worker that got ready.
  event established;
  /// Set if the generation never got ready, or has stopped replacing all of its workers.
  event failed;
  /// Setting it drains the workers.
  event retired;

 private:
  using milliseconds = std::chrono::milliseconds;

  task<> keep_filled(group* tasks) {
    bool counted = false;
    int false_starts = 0;
    milliseconds pause{0};
    while (!retired.is_set()) {
      const time_point began = now();
      const bool got_ready = co_await fill_once(*tasks, counted);
      false_starts = got_ready ? 0 : false_starts + 1;
      if (retired.is_set() || gives_up_after(false_starts)) break;
      pause = next_pause(pause, got_ready, now() - began);
      if (pause > milliseconds(0)) co_await when_any(sleep(pause), retired);
    }
  }

  // One that got ready may have been brought down by a client, which must not be able to keep the
  // service away for long.
  static milliseconds next_pause(milliseconds last, bool got_ready, duration lived) noexcept {
    if (!got_ready) return std::clamp(2 * last, milliseconds(100), milliseconds(10'000));
    if (lived >= std::chrono::seconds(1)) return milliseconds(0);
    return std::clamp(2 * last, milliseconds(10), milliseconds(250));
  }

  [[nodiscard]] bool is_on_trial() const { return on_trial_ && !established.is_set(); }

  bool gives_up_after(int false_starts) {
    const bool trying_out = is_on_trial();
    if (false_starts < (trying_out ? 1 : std::max(table_.limits.start_attempts, 1))) return false;
    if (!trying_out)
      write_log(log_level::error, "giving up on a worker's place after " +
                                      std::to_string(false_starts) + " failed starts in a row");
    if (--open_ == 0 || !established.is_set()) failed.set();
    return true;
  }

  // Runs one worker until it leaves. True if it got ready.
  task<bool> fill_once(group& tasks, bool& counted) {
    // While a reload waits for room, the old workers serve.
    auto room = co_await when_any(table_.make_room(!is_on_trial()), retired);
    if (retired.is_set()) co_return false;
    std::shared_ptr<worker_process> started;
    try {
      started = co_await table_.start_worker(program_, std::move(*std::get<0>(room)), tasks);
    } catch (const error& failure) {
      write_log(log_level::error, failure.what());
      co_return false;
    }
    co_await when_any(started->ready, started->leaving, retired);
    if (started->ready.is_set() && !std::exchange(counted, true) && --unready_ == 0)
      established.set();
    co_await when_any(started->leaving, retired);
    if (retired.is_set()) started->terminate();
    co_return started->ready.is_set();
  }

  process_table& table_;
  build program_;
  std::size_t unready_;
  /// Places that have not been given up.
  std::size_t open_;
  bool on_trial_;
};

}  // namespace rondo::cluster::internal
