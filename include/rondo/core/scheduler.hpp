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
#include <rondo/core/activity.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/frame.hpp>
#include <rondo/core/phase.hpp>
#include <rondo/core/time_slice.hpp>
#include <rondo/core/timer_queue.hpp>
#include <string>
#include <utility>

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
  [[nodiscard]] virtual strand& body() noexcept = 0;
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
  /// `claim`, for one that is new.
  void bind(scheduler& first) noexcept;

 private:
  void rebind();

  scheduler* owner_ = nullptr;
};

/// The state of one loop, shared with everything that waits on it. `loop` drives it.
class scheduler {
 public:
  [[nodiscard]] static scheduler& current() {
    if (thread_scheduler == nullptr) throw_no_loop();
    return *thread_scheduler;
  }

  [[nodiscard]] time_point now() const noexcept {
    return virtual_time ? virtual_now : clock::now();
  }

  /// Changes once in each iteration, as the poll phase begins. It wraps around.
  [[nodiscard]] std::uint16_t turn() const noexcept {
    return static_cast<std::uint16_t>(doing.pulse / 2);
  }

  void wake(runnable& item) noexcept { (slice.take_step() ? ticks : pending).push_back(item); }

  [[nodiscard]] phase_queue& queue_for(phase which) noexcept {
    return phase_queues[static_cast<std::size_t>(which)];
  }

  void cancel_all() noexcept {
    ending = true;
    for (root_task& root : roots) root.cancel();
  }

  /// Ends the loop with an exception that nothing handled.
  void fail(std::exception_ptr unhandled) noexcept {
    if (failure) {
      log_failure("another unhandled failure", unhandled);
      return;
    }
    failure = std::move(unhandled);
    cancel_all();
  }

  /// For diagnostics that run on other threads.
  [[nodiscard]] std::shared_ptr<activity_window> window() {
    if (!window_) window_ = std::make_shared<activity_window>(doing);
    watched = true;
    publish_running();
    return window_;
  }

  void publish_running() noexcept {
    const frame* const innermost = running->innermost;
    doing.task = running->task;
    doing.function = innermost != nullptr ? innermost->function : std::source_location();
  }

  [[nodiscard]] context* current_context() const noexcept { return running->inherited.get(); }

  activity doing;
  intrusive_list<observer> observers;

  time_slice slice;
  /// How many tasks are running inside one another on the stack.
  int nesting = 0;
  /// Never null: between tasks it is `outside_tasks_`.
  const running_code* running = &outside_tasks_;
  /// Diagnostics have asked to be told what runs.
  bool watched = false;

  /// Waits, other than those for a phase, that keep the loop alive.
  std::size_t holds = 0;
  /// Pool jobs and file operations in flight, which virtual time waits for.
  std::size_t jobs = 0;
  /// The mailbox's `jobs_sent` when virtual time was last moved by hand.
  std::size_t jobs_waited_for = 0;

  bool virtual_time = false;
  /// Every task has been cancelled, and new ones start so.
  bool ending = false;
  bool shields_broken = false;
  /// The cancellation that is being handed down comes from a timeout.
  bool timing_out = false;
  /// This is a forked child's copy of its parent's loop.
  bool forked = false;
  time_point virtual_now;
  std::exception_ptr failure;

  intrusive_list<runnable> ticks;
  intrusive_list<runnable> pending;
  /// That of poll holds `low_priority` waits. Those of main and pending stay empty.
  std::array<phase_queue, static_cast<std::size_t>(phase::timers)> phase_queues;

  /// Newest first, so that a task is cancelled before the one that spawned it.
  intrusive_list<root_task> roots;
  intrusive_list<loop_bound> handles;
  std::shared_ptr<mailbox> inbox = std::make_shared<mailbox>();
  std::unique_ptr<driver> io;
  timer_queue timers;

 protected:
  std::shared_ptr<activity_window> window_;

 private:
  running_code outside_tasks_;

  [[noreturn]] static void throw_no_loop() {
    throw usage_error(
        "rondo: no loop is running on this thread. Start one with rondo::run; another thread "
        "reaches a loop through post, and a forked child needs a loop of its own");
  }
};

inline void loop_bound::rebind() {
  if (owner_ != nullptr)
    throw usage_error("rondo: this handle belongs to the loop of another thread or process");
  bind(*thread_scheduler);
}

inline void loop_bound::bind(scheduler& first) noexcept {
  owner_ = &first;
  first.handles.push_back(*this);
}

inline void loop_bound::verify_thread() const noexcept {
  if (owner_ != thread_scheduler && owner_ != nullptr && !owner_->forked)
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
        inner_{ref_ptr(inner), owner.running->innermost, owner.running->task},
        outer_(std::exchange(owner.running, &inner_)) {}
  context_scope(context_scope&&) = delete;
  ~context_scope() { owner_.running = outer_; }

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
