#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <memory>
#include <rondo/core/job.hpp>
#include <rondo/core/loop.hpp>
#include <rondo/sim/driver.hpp>
#include <utility>

namespace rondo::detail {

/// One run of a host's program: a loop of its own, which the world turns one iteration at a time.
/// It ends as `rondo::run` would. All members but the questions need its `scope`.
class hosted_loop {
 public:
  using program = std::function<task<>()>;

  /// Makes it the thread's loop, and `*current` point at it, for as long as this lives.
  class scope {
   public:
    scope(hosted_loop& entered, hosted_loop*& current) noexcept
        : current_(current),
          outer_(std::exchange(current, &entered)),
          outer_loop_(std::exchange(thread_scheduler, &entered.state())) {}
    scope(scope&&) = delete;
    ~scope() {
      current_ = outer_;
      thread_scheduler = outer_loop_;
    }

   private:
    hosted_loop*& current_;
    hosted_loop* outer_;
    scheduler* outer_loop_;
  };

  /// It borrows `main`.
  hosted_loop(timeline& time, socket_table& sockets, boot owner, std::shared_ptr<disk> own_disk,
              const program& main)
      : identity(owner),
        files(std::move(own_disk)),
        time_(time),
        main_(main),
        loop_(new loop(std::make_unique<simulated_driver>(time, sockets, files))) {
    state().virtual_time_ = true;
    state().virtual_now_ = time.now();
    state().slice_.ignore_clock();
    // A loop with a job in flight does not skip time by itself.
    state().job_began();
  }

  [[nodiscard]] simulated_driver& io() const noexcept {
    return static_cast<simulated_driver&>(state().io());
  }

  /// When it next has something to do; `time_point::max()` if only others can wake it.
  [[nodiscard]] time_point next_due() const noexcept {
    const bool must_end = (is_main_done_ || state().ending()) && !loop_->held();
    if (!has_begun_ || must_end || loop_->has_ready_work() || io().has_work()) return time_.now();
    // Timers that keep nothing alive could tick for ever, and hide a deadlock.
    if (!loop_->held()) return io().next_due();
    return std::min(io().next_due(), state().timers().next_due());
  }

  [[nodiscard]] bool is_in_turn() const noexcept { return is_in_turn_; }
  [[nodiscard]] bool is_main_done() const noexcept { return is_main_done_; }

  /// One iteration. True if the program has ended.
  bool turn() {
    state().virtual_now_ = time_.now();
    is_in_turn_ = true;
    if (!std::exchange(has_begun_, true)) spawn(&hosted_loop::run_main, this);
    loop_->running_ = true;
    loop_->drain_ticks();
    loop_->iterate(false);
    loop_->running_ = is_in_turn_ = false;
    io().retry_real_descriptors();
    // The program may have called `advance_clock`.
    time_.advance_to(state().now());
    if (std::exchange(loop_->stopping_, false)) state().cancel_all();
    if (loop_->held() || (!is_main_done_ && !state().ending())) return false;
    if (state().roots().empty()) return true;
    state().ending() ? loop_->break_shields() : state().cancel_all();
    return false;
  }

  /// The exception that escaped every task, once.
  [[nodiscard]] std::exception_ptr take_failure() noexcept {
    return std::exchange(state().failure_, nullptr);
  }

  /// Unwinds the tasks that are left, at once and through any shield, and destroys the loop.
  void destroy() noexcept {
    state().shields_broken_ = true;
    state().job_ended();
    try {
      loop_->finish();
    } catch (...) {  // NOLINT(bugprone-empty-catch): a process that was killed has no more to say.
    }
    loop_.reset();
    thread_blocks.open();
  }

  const boot identity;
  const std::shared_ptr<disk> files;

 private:
  [[nodiscard]] scheduler& state() const noexcept { return *loop_; }

  task<> run_main() {
    task<> body = main_();
    co_await body;
    is_main_done_ = true;
  }

  timeline& time_;
  const program& main_;
  std::unique_ptr<loop> loop_;
  bool has_begun_ = false;
  bool is_in_turn_ = false;
  bool is_main_done_ = false;
};

}  // namespace rondo::detail
