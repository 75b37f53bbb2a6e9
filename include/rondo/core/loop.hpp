#pragma once

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <exception>
#include <rondo/backend/choose.hpp>
#include <rondo/base/block_cache.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <rondo/base/log.hpp>
#include <rondo/core/heap_trimmer.hpp>
#include <rondo/core/remote_loop.hpp>
#include <rondo/core/scheduler.hpp>
#include <string>
#include <utility>

namespace rondo {

namespace detail {
class hosted_loop;
}

struct loop_options {
  /// `RONDO_BACKEND` settles `automatic`; without it, io_uring if the kernel allows.
  rondo::backend backend = rondo::backend::automatic;
  /// The clock stands still, and jumps to the next timer when nothing else can run.
  bool virtual_time = false;
  /// The size of io_uring's submission queue, up to 16,384. It limits a batch, not what can be in
  /// flight.
  unsigned ring_entries = 1024;
};
static_assert(detail::option_struct<loop_options>);

/// The event loop of the thread that makes it, until it is destroyed. Most programs call
/// `rondo::run` instead. Only `post`, `remote` and `stop` may be called from other threads.
class loop : private detail::scheduler {
 public:
  explicit loop(loop_options options = {}) {
    if (detail::thread_scheduler != nullptr)
      throw usage_error("rondo: this thread already has a loop; await or spawn the task instead");
    detail::require_real("a loop inside a host");
    detail::reserve_standard_descriptors();
    detail::chosen_backend chosen =
        detail::choose_backend(options.backend, mail_, options.ring_entries);
    io_ = std::move(chosen.instance);
    backend_ = chosen.kind;
    backend_reason_ = std::move(chosen.reason);
    virtual_time_ = options.virtual_time;
    if (virtual_time_) slice_.ignore_clock();
    virtual_now_ = clock::now();
    watch_for_forks();
    detail::thread_scheduler = this;
    detail::thread_blocks.open();
    detail::thread_blocks.turnover = 0;
  }
  loop(loop&&) = delete;

  ~loop() {
    if (forked_) {
      // The ring and the epoll instance are shared with the parent.
      [[maybe_unused]] const detail::driver* const parents = io_.release();
      return;
    }
    if (detail::thread_scheduler != this || running_ || nesting_ > 0)
      detail::fatal("a loop was destroyed by one of its tasks, or on another thread");
    try {
      finish();
    } catch (...) {
      detail::log_failure("a loop was destroyed with a failure", std::current_exception());
    }
    while (!handles_.empty()) handles_.front().unbind();
    if (window_) window_->close();
    detail::thread_scheduler = nullptr;
    detail::thread_blocks.close();
  }

  [[nodiscard]] static loop& current() { return static_cast<loop&>(scheduler::current()); }

  /// Runs until nothing keeps the loop alive, or `stop` is called. If an exception escaped every
  /// task and domain, it ends all tasks and rethrows that.
  void run() {
    drive([this] {
      if (held()) run_timers();
      while (held() && !stopping_) iterate(true);
    });
  }

  /// One iteration, which waits for I/O or a timer unless a task was ready: that task may do what
  /// the caller is waiting for. True if the loop is still alive.
  bool run_once() {
    require_own_thread();
    return step(ticks_.empty() && pending_.empty() && queue_for(phase::idle).waiting.empty());
  }
  /// One iteration that does not wait.
  bool run_nowait() { return step(false); }

  /// Cancels the tasks that are left and runs their clean-up. Throws as `run` does, or if a
  /// shielded task could never finish. The destructor does this too, but can only log.
  void finish() {
    drive([this] { end_all_tasks(); });
  }

  /// Makes `run` return after the current iteration.
  void stop() const {
    if (detail::thread_scheduler == this)
      stopping_ = true;
    else
      post([this] { stopping_ = true; });
  }

  [[nodiscard]] bool alive() const {
    require_own_thread();
    return held() || failure_;
  }

  /// For another event loop: call `run_nowait` when `descriptor` is readable or `timeout` is over.
  [[nodiscard]] int descriptor() {
    require_own_thread();
    return io_->descriptor();
  }
  /// In milliseconds, rounded up; -1 is no limit. Ask again after anything has touched the loop.
  [[nodiscard]] int timeout() {
    require_own_thread();
    if (failure_ || has_ready_work() || io_->has_work() || (holds_ == 0 && awaited(phase::prepare)))
      return 0;
    const duration left = time_to_wait();
    if (left == duration::max()) return -1;
    const auto whole = std::chrono::ceil<std::chrono::milliseconds>(left).count();
    return static_cast<int>(std::min<std::int64_t>(whole, INT_MAX));
  }

  [[nodiscard]] remote_loop remote() const noexcept { return remote_loop(mail_); }

  /// See `remote_loop::post`.
  template <class F, class... Args>
    requires std::invocable<std::decay_t<F>, std::decay_t<Args>...>
  bool post(F&& function, Args&&... args) const {
    return remote().post(std::forward<F>(function), std::forward<Args>(args)...);
  }

  /// `io_uring` or `epoll`, and why it is that one.
  [[nodiscard]] rondo::backend backend() const noexcept { return backend_; }
  [[nodiscard]] const std::string& backend_reason() const noexcept { return backend_reason_; }

 private:
  friend detail::hosted_loop;

  explicit loop(std::unique_ptr<detail::driver> simulated) { io_ = std::move(simulated); }

  void iterate(bool may_wait) {
    run_phase(phase::pending, pending_);
    run_phase(phase::idle);
    run_phase(phase::prepare);
    run_poll(may_wait);
    run_low_priority();
    run_phase(phase::check);
    run_phase(phase::close);
    run_timers();
    if (!virtual_time_) trimmer_.poll();
  }

  // What joins the queue during the phase waits for the next iteration.
  void run_phase(phase which, detail::intrusive_list<detail::runnable>& queue) {
    if (queue.empty()) return;
    enter(which);
    detail::intrusive_list<detail::runnable> batch = std::move(queue);
    while (detail::runnable* const next = batch.pop_front()) dispatch([next] { next->run(); });
  }

  void run_phase(phase which) { run_phase(which, queue_for(which).waiting); }

  void run_poll(bool may_wait) {
    const bool at_rest = holds_ > 0 && !has_ready_work() && !stopping_;
    const duration limit = at_rest && may_wait ? time_to_wait() : duration::zero();
    set_waiting(phase::poll, true);
    auto finished = io_->wait(limit);
    auto messages = mail_->collect();
    if (at_rest && finished.empty() && messages.empty() && can_skip_time())
      virtual_now_ = std::max(virtual_now_, timers_.next_due());
    set_waiting(phase::poll, false);
    while (detail::request* const next = finished.pop_front())
      dispatch([next] { next->complete(); });
    while (detail::posted_message* const next = messages.pop_front())
      dispatch([next] { next->deliver(); });
  }

  // These get a few milliseconds, or as long as all other work took since they were last cut off.
  void run_low_priority() {
    detail::intrusive_list<detail::runnable>& queue = queue_for(phase::poll).waiting;
    const time_point cut_off = std::exchange(low_priority_cut_off_, time_point::max());
    if (queue.empty()) return;
    const time_point start = now();
    const duration share = start > cut_off ? start - cut_off : duration::zero();
    const time_point end = start + std::max<duration>(share, std::chrono::milliseconds(4));
    detail::intrusive_list<detail::runnable> batch = std::move(queue);
    do dispatch([&batch] { batch.pop_front()->run(); });
    while (!batch.empty() && now() < end);
    if (!batch.empty()) low_priority_cut_off_ = now();
    batch.splice_back(queue);
    queue.splice_back(batch);
  }

  void run_timers() {
    if (timers_.next_due() == time_point::max()) return;
    enter(phase::timers);
    timers_.begin_pass(now());
    while (detail::timer_entry* const next = timers_.pop_due())
      dispatch([next] { next->on_due(); });
  }

  void enter(phase which, bool waiting = false) noexcept {
    activity_.current_phase = which;
    for (detail::observer& each : observers_) each.on_turn(which, waiting);
  }

  void set_waiting(phase which, bool waiting) noexcept {
    const std::uint64_t poll_edges = activity_.poll_edges;
    if ((poll_edges % 2 == 1) != waiting) activity_.poll_edges = poll_edges + 1;
    enter(which, waiting);
  }

  void dispatch(std::invocable auto resume) {
    slice_.renew();
    resume();
    if (!ticks_.empty() || forked_) [[unlikely]]
      drain_ticks();
  }

  [[gnu::noinline]] void drain_ticks() {
    while (!forked_ && !ticks_.empty()) ticks_.pop_front()->run();
    if (forked_) require_own_thread();
  }

  [[nodiscard]] bool awaited(phase which) const noexcept {
    return phase_queues_[static_cast<std::size_t>(which)].refs > 0;
  }

  [[nodiscard]] bool held() const noexcept {
    return holds_ > 0 || awaited(phase::prepare) || has_ready_work();
  }

  [[nodiscard]] bool has_ready_work() const noexcept {
    return !ticks_.empty() || !pending_.empty() || awaited(phase::idle) || awaited(phase::poll) ||
           awaited(phase::check) || awaited(phase::close) || !mail_->empty();
  }

  [[nodiscard]] bool can_skip_time() noexcept {
    return virtual_time_ && jobs_ == 0 && timers_.next_due() != time_point::max();
  }

  [[nodiscard]] duration time_to_wait() noexcept {
    const time_point due = timers_.next_due();
    if (due == time_point::max()) return duration::max();
    const time_point present = now();
    if (due <= present) return duration::zero();
    if (!virtual_time_) return timers_.wake_time() - present;
    return can_skip_time() ? duration::zero() : duration::max();
  }

  bool step(bool may_wait) {
    drive([this, may_wait] { iterate(may_wait); });
    return alive();
  }

  void drive(std::invocable auto steps) {
    require_own_thread();
    if (running_ || nesting_ > 0) throw usage_error("rondo: a task tried to run its own loop");
    running_ = true;
    set_waiting(phase::main, false);
    try {
      drain_ticks();
      steps();
      if (failure_) end_all_tasks();
    } catch (...) {
      leave();
      throw;
    }
    leave();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void leave() noexcept {
    running_ = stopping_ = false;
    set_waiting(phase::main, true);
    slice_.renew();
  }

  void end_all_tasks() {
    cancel_all();
    do {
      run_clean_up();
      if (!roots_.empty()) break_shields();
    } while (!roots_.empty() || !mail_->close_if_empty());
    // No reply could reach the mailbox now, so nothing may begin to wait.
    shields_broken_ = true;
  }

  void run_clean_up() {
    enter(phase::main);
    dispatch([] {});
    while (held()) {
      stopping_ = false;
      iterate(true);
    }
  }

  void break_shields() {
    if (shields_broken_) detail::fatal("a task cannot be cancelled: ", stuck_task().c_str());
    shields_broken_ = true;
    fail(std::make_exception_ptr(
        error(errc::never_finishes, "a shielded task can never finish " + stuck_task())));
    cancel_all();
  }

  [[nodiscard]] std::string stuck_task() const { return roots_.front().body().describe(); }

  void require_own_thread() const {
    if (detail::thread_scheduler == this) return;
    throw usage_error(forked_ ? "rondo: a forked child returned to its parent's loop"
                              : "rondo: this loop belongs to another thread; use post");
  }

  static void watch_for_forks() noexcept {
    [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, [] {
      if (auto* const parents = std::exchange(detail::thread_scheduler, nullptr))
        static_cast<loop*>(parents)->forked_ = true;
    });
  }

  rondo::backend backend_ = rondo::backend::automatic;
  std::string backend_reason_;
  detail::heap_trimmer trimmer_{timers_};
  time_point low_priority_cut_off_ = time_point::max();
  bool running_ = false;
  mutable bool stopping_ = false;
};

}  // namespace rondo
