#pragma once

#include <array>
#include <cstddef>
#include <exception>
#include <memory>
#include <rondo/backend/driver.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <rondo/base/intrusive_list.hpp>
#include <rondo/base/log.hpp>
#include <rondo/base/mailbox.hpp>
#include <rondo/base/simulator.hpp>
#include <rondo/core/activity.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/frame.hpp>
#include <rondo/core/phase.hpp>
#include <rondo/core/time_slice.hpp>
#include <rondo/core/timer_queue.hpp>
#include <string>
#include <utility>

namespace rondo {
class loop;
}

namespace rondo::detail {

/// What the loop's queues hold.
class runnable : public list_hook<runnable> {
 public:
  virtual void run() noexcept = 0;

 protected:
  runnable() noexcept = default;
  runnable(runnable&&) noexcept = default;
  ~runnable() = default;
};

/// Those who wait for one phase, and how many of them are ref'd.
struct phase_queue {
  intrusive_list<runnable> waiting;
  std::size_t refs = 0;
};

/// A task that no other task contains.
class root_task : public list_hook<root_task> {
 public:
  [[nodiscard]] virtual task_stack& body() noexcept = 0;
  virtual void cancel() noexcept = 0;

 protected:
  ~root_task() = default;
};

class scheduler;

/// The loop of the calling thread. Null in a forked child, which must not touch its parent's.
[[gnu::visibility("default")]] inline constinit thread_local scheduler* thread_scheduler = nullptr;

/// Ties a handle to the first loop that uses it, until that loop ends.
class loop_bound : public list_hook<loop_bound> {
 public:
  loop_bound() noexcept = default;
  loop_bound(loop_bound&&) = delete;

  /// Throws if the handle belongs to another thread's loop.
  [[gnu::always_inline]] void claim() {
    if (owner_ != thread_scheduler) rebind();
  }
  /// The same for destructors, which abort instead. A forked child may destroy what it inherited.
  void verify_thread() const noexcept;

  /// Null if no loop has used the handle.
  [[nodiscard]] scheduler* owner() const noexcept { return owner_; }

  void unbind() noexcept {
    unlink();
    on_unbind(*std::exchange(owner_, nullptr));
  }

 protected:
  ~loop_bound() = default;
  virtual void on_unbind(scheduler& /*former*/) noexcept {}

  /// Whether it uses its loop's driver or timers. The hosts of a simulation may share any other.
  [[nodiscard]] virtual bool needs_own_loop() const noexcept { return false; }
  /// `claim`, for one that is new.
  void bind(scheduler& first) noexcept;

 private:
  void rebind();
  [[nodiscard]] bool may_be_shared() const noexcept {
    return thread_simulator != nullptr && thread_scheduler != nullptr && !needs_own_loop();
  }

  scheduler* owner_ = nullptr;
};

/// See `loop_local`.
struct local_entry : list_hook<local_entry> {
  const void* key = nullptr;
};

/// The state of one loop, shared with everything that waits on it. `loop` drives it.
class scheduler {
 public:
  [[nodiscard]] static scheduler& current() {
    if (thread_scheduler == nullptr) throw_no_loop();
    return *thread_scheduler;
  }

  // Time.

  [[nodiscard]] time_point now() const noexcept {
    return virtual_time_ ? virtual_now_ : clock::now();
  }
  [[nodiscard]] bool has_virtual_time() const noexcept { return virtual_time_; }
  void set_virtual_now(time_point moment) noexcept { virtual_now_ = moment; }
  [[nodiscard]] timer_queue& timers() noexcept { return timers_; }

  // Queues.

  /// From the tick queue while the time slice lasts, and then in the next pending phase.
  void wake(runnable& item) noexcept { (slice_.take_step() ? ticks_ : pending_).push_back(item); }
  void run_next_tick(runnable& item) noexcept { ticks_.push_back(item); }
  void run_next_turn(runnable& item) noexcept { pending_.push_back(item); }
  [[nodiscard]] time_slice& slice() noexcept { return slice_; }

  [[nodiscard]] phase_queue& queue_for(phase which) noexcept {
    return phase_queues_[static_cast<std::size_t>(which)];
  }

  [[nodiscard]] phase current_phase() const noexcept { return activity_.current_phase; }

  /// Changes once in each iteration, as the poll phase begins. It wraps around.
  [[nodiscard]] std::uint16_t turn() const noexcept {
    return static_cast<std::uint16_t>(activity_.poll_edges / 2);
  }

  // I/O and other threads.

  [[nodiscard]] driver& io() const noexcept { return *io_; }
  [[nodiscard]] const std::shared_ptr<mailbox>& mail() const noexcept { return mail_; }

  /// For tests that put a driver of their own around the real one.
  std::unique_ptr<driver> replace_driver(std::unique_ptr<driver> other) noexcept {
    return std::exchange(io_, std::move(other));
  }

  /// A wait, other than for a phase, that keeps the loop alive.
  void hold() noexcept { ++holds_; }
  void release_hold() noexcept { --holds_; }

  /// A pool job or a file operation, which virtual time waits for.
  void job_began() noexcept { ++jobs_; }
  void job_ended() noexcept { --jobs_; }

  /// Whether a pool job has been submitted since this was last asked.
  [[nodiscard]] bool take_new_jobs() noexcept {
    return std::exchange(jobs_seen_, mail_->jobs_sent) != mail_->jobs_sent;
  }

  [[nodiscard]] intrusive_list<local_entry>& locals() noexcept { return locals_; }

  // Tasks.

  void add_root(root_task& root) noexcept { roots_.push_front(root); }

  /// Newest first, so that a task is cancelled before the one that spawned it.
  [[nodiscard]] const intrusive_list<root_task>& roots() const noexcept { return roots_; }

  [[nodiscard]] context* current_context() const noexcept { return running_code_->inherited.get(); }
  [[nodiscard]] const running_code& running() const noexcept { return *running_code_; }

  /// Gives what was running before.
  const running_code* set_running(const running_code* code) noexcept {
    return std::exchange(running_code_, code);
  }

  /// How many tasks are running inside one another on the stack.
  [[nodiscard]] int nesting() const noexcept { return nesting_; }
  void change_nesting(int by) noexcept { nesting_ += by; }

  /// Whether the cancellation that is being handed down comes from a timeout.
  [[nodiscard]] bool timing_out() const noexcept { return timing_out_; }
  void set_timing_out(bool is_so) noexcept { timing_out_ = is_so; }

  // The loop's end.

  /// Ends the loop with an exception that nothing handled.
  void fail(std::exception_ptr unhandled) noexcept {
    if (failure_) {
      log_failure("another unhandled failure", unhandled);
      return;
    }
    failure_ = std::move(unhandled);
    cancel_all();
  }

  /// Every task has been cancelled, and new ones start so.
  [[nodiscard]] bool ending() const noexcept { return ending_; }
  /// A shielded task could never finish, so cancellation now reaches inside shields.
  [[nodiscard]] bool shields_broken() const noexcept { return shields_broken_; }
  /// This is a forked child's copy of its parent's loop.
  [[nodiscard]] bool forked() const noexcept { return forked_; }

  // Diagnostics.

  void add_observer(observer& added) noexcept {
    observers_.push_back(added);
    watched_ = true;
  }

  /// For diagnostics that run on other threads.
  [[nodiscard]] std::shared_ptr<activity_window> window() {
    if (!window_) window_ = std::make_shared<activity_window>(activity_);
    watched_ = true;
    publish_running();
    return window_;
  }

  /// Whether diagnostics have asked to be told what runs.
  [[nodiscard]] bool watched() const noexcept { return watched_; }

  [[gnu::always_inline]] void publish_function(std::source_location function) noexcept {
    activity_.function = function;
  }

  [[gnu::noinline]] void announce_resume() noexcept {
    publish_running();
    for (observer& each : observers_) each.on_resume(running_code_->innermost->function);
  }

  [[gnu::noinline]] void announce_suspend() noexcept {
    publish_running();
    for (observer& each : observers_) each.on_suspend();
  }

 private:
  // `loop` runs the phases over these members, and `loop_bound` keeps its list.
  friend class rondo::loop;
  friend loop_bound;
  friend class hosted_loop;

  void cancel_all() noexcept {
    ending_ = true;
    for (root_task& root : roots_) root.cancel();
  }

  void publish_running() noexcept {
    const frame* const innermost = running_code_->innermost;
    activity_.task = running_code_->task;
    activity_.function = innermost != nullptr ? innermost->function : std::source_location();
  }

  [[noreturn]] static void throw_no_loop() {
    throw usage_error(
        "rondo: no loop is running on this thread. Start one with rondo::run; another thread "
        "reaches a loop through post, and a forked child needs a loop of its own");
  }

  activity activity_;
  intrusive_list<observer> observers_;
  time_slice slice_;
  int nesting_ = 0;
  /// Never null: between tasks it is `outside_tasks_`.
  const running_code* running_code_ = &outside_tasks_;
  std::size_t holds_ = 0;
  std::size_t jobs_ = 0;
  std::size_t jobs_seen_ = 0;
  bool watched_ = false;
  bool virtual_time_ = false;
  bool ending_ = false;
  bool shields_broken_ = false;
  bool timing_out_ = false;
  bool forked_ = false;
  time_point virtual_now_;
  std::exception_ptr failure_;
  intrusive_list<runnable> ticks_;
  intrusive_list<runnable> pending_;
  /// That of poll holds `low_priority` waits. Those of main and pending stay empty.
  std::array<phase_queue, static_cast<std::size_t>(phase::timers)> phase_queues_;
  intrusive_list<root_task> roots_;
  intrusive_list<loop_bound> handles_;
  intrusive_list<local_entry> locals_;
  std::shared_ptr<mailbox> mail_ = std::make_shared<mailbox>();
  std::unique_ptr<driver> io_;
  timer_queue timers_;
  std::shared_ptr<activity_window> window_;
  running_code outside_tasks_;
};

inline void loop_bound::rebind() {
  if (owner_ != nullptr && may_be_shared()) return;
  if (owner_ != nullptr)
    throw usage_error(thread_simulator != nullptr
                          ? "rondo: a socket, file or timer belongs to the host that made it"
                          : "rondo: this handle belongs to the loop of another thread or process");
  bind(*thread_scheduler);
}

inline void loop_bound::bind(scheduler& first) noexcept {
  owner_ = &first;
  first.handles_.push_back(*this);
}

inline void loop_bound::verify_thread() const noexcept {
  if (owner_ != thread_scheduler && owner_ != nullptr && !owner_->forked() && !may_be_shared())
    fatal("a handle was closed or destroyed on another thread than its loop's");
}

// GCC 16 misses that the destructor takes the address of `inner_` back.
#ifndef __clang__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdangling-pointer"
#endif
/// Makes `inner` the current context for as long as it lives.
class context_scope {
 public:
  context_scope(scheduler& owner, context* inner) noexcept
      : owner_(owner),
        inner_{ref_ptr(inner), owner.running().innermost, owner.running().task},
        outer_(owner.set_running(&inner_)) {}
  context_scope(context_scope&&) = delete;
  ~context_scope() { owner_.set_running(outer_); }

 private:
  scheduler& owner_;
  running_code inner_;
  const running_code* outer_;
};
#ifndef __clang__
#pragma GCC diagnostic pop
#endif

[[noreturn, gnu::cold]] inline void throw_empty_handle() {
  throw usage_error("rondo: this handle is empty or was moved from");
}

/// The state behind a handle, or an error if the handle was moved from.
template <std::derived_from<loop_bound> State>
[[gnu::always_inline]] inline State& present(const ref_ptr<State>& state) {
  if (!state) throw_empty_handle();
  return *state;
}

/// The same, for use on this thread's loop.
template <std::derived_from<loop_bound> State>
[[gnu::always_inline]] inline State& claimed(const ref_ptr<State>& state) {
  present(state).claim();
  return *state;
}

}  // namespace rondo::detail
