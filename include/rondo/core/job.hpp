#pragma once

#include <cerrno>
#include <rondo/base/error.hpp>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/call.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/report.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/core/task.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo {
namespace detail {

/// A spawned task. The loop owns it while it runs, and its handle and those who await it share
/// it. A failure that none of them took is reported when the last lets go.
class job_state : public ref_counted, public loop_bound, private root_task, private waiter {
 public:
  using root_task::body;
  [[nodiscard]] bool done() const noexcept { return done_; }

  [[gnu::always_inline]] void launch(scheduler& owner, task_stack& task) {
    bind(owner);
    owner.add_root(*this);
    if (owner.ending() ? task.begin(*this, true) : task.begin_checked(*this)) {
      done_ = true;
      root_task::unlink();
    } else {
      add_owner();
    }
  }

  void cancel() noexcept final { body().cancel(); }

  /// True if the task has ended, and `joiner` has its outcome.
  bool join(operation& joiner) {
    if (taken_) throw usage_error("rondo: a job's result was awaited twice");
    if (done_)
      hand_over(joiner);
    else
      joiners_.push_back(joiner);
    return done_;
  }

 protected:
  explicit job_state(bool has_value) noexcept : has_value_(has_value) {}

  [[gnu::noinline]] void report_if_ignored() noexcept {
    if (std::exchange(seen_, true)) return;
    if (owner() != nullptr)
      report_unhandled(*owner(), body().inherited_context(), body().failure());
    else
      log_failure("a job that nobody awaited failed", body().failure());
  }

 private:
  void on_finished(operation& /*finished*/) noexcept final {
    done_ = true;
    root_task::unlink();
    while (operation* const joiner = joiners_.pop_front()) {
      hand_over(*joiner);
      joiner->finish();
    }
    drop_owner();
  }

  void hand_over(operation& joiner) noexcept {
    seen_ = true;
    if (body().was_cancelled())
      joiner.set_error(ECANCELED);
    else if (body().failed())
      joiner.set_exception(body().failure());
    else if (std::exchange(taken_, has_value_))
      joiner.set_exception(std::make_exception_ptr(
          usage_error("rondo: two tasks awaited one job, and the other took its value")));
  }

  wait_queue<> joiners_;
  bool has_value_;
  bool done_ = false;
  bool seen_ = false;
  bool taken_ = false;
};

template <class Call>
class spawned_job final : public job_state {
 public:
  template <class... Parts>
  explicit spawned_job(Parts&&... parts)
      : job_state(!std::is_void_v<value_of<Call>>),
        call_(std::in_place, std::forward<Parts>(parts)...) {
    call_.start_even_if_cancelled();
  }
  spawned_job(spawned_job&&) = delete;
  [[gnu::flatten]] ~spawned_job() override {
    if (call_.failed()) report_if_ignored();
  }

  [[nodiscard]] task_stack& body() noexcept override { return call_; }

 private:
  Call call_;
};

template <result_value T>
class join_operation final : public operation {
 public:
  explicit join_operation(job_state& awaited) noexcept : job_(&awaited) {}

  // Jobs may await one another in a ring, so this says no more.
  [[nodiscard]] std::string describe() const override { return "await a job"; }
  T value() { return static_cast<task_operation<T>&>(job_->body()).value(); }

 private:
  bool start() override { return job_->join(*this); }

  ref_ptr<job_state> job_;
};

}  // namespace detail

/// A handle to a spawned task. Await it for the task's value or exception; if the task was
/// cancelled, that throws `error` (`operation_canceled`). Cancelling the await or dropping the
/// job leaves the task running.
template <result_value T = void>
class job {
 public:
  job() noexcept = default;
  job(job&&) noexcept = default;
  job& operator=(job other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~job() {
    if (state_) state_->verify_thread();
  }

  /// Asks the task to stop. Does nothing if it has ended, or if the job is empty.
  void cancel() {
    if (state_) detail::claimed(state_).cancel();
  }

  [[nodiscard]] bool done() const { return !state_ || detail::claimed(state_).done(); }

 private:
  friend detail::access;

  explicit job(detail::ref_ptr<detail::job_state> state) noexcept : state_(std::move(state)) {}

  friend detail::join_operation<T> operation_for(const job& self) {
    return detail::join_operation<T>(detail::claimed(self.state_));
  }

  detail::ref_ptr<detail::job_state> state_;
};

namespace detail {

/// A job that must not be awaited in the expression that spawned it; see closure_check.hpp.
template <result_value T>
class job_of_temporary_closure : public job<T> {
 public:
  using made_from_temporary_closure = void;

  job_of_temporary_closure() noexcept = default;
  job_of_temporary_closure(job<T>&& spawned) noexcept : job<T>(std::move(spawned)) {}
};

template <class F, class... Args>
using job_for = std::conditional_t<has_temporary_closure<F, Args...>,
                                   job_of_temporary_closure<async_result_t<F, Args...>>,
                                   job<async_result_t<F, Args...>>>;

}  // namespace detail

/// Calls `function(args...)` and runs the task at once, up to its first suspension. Copies of
/// `function` and `args` live until the task ends. It inherits the caller's domain and
/// task-local values, but not its cancellation.
template <class F, class... Args>
  requires async_function<F, Args...>
detail::job_for<F, Args...> spawn(F&& function, Args&&... args) {
  detail::scheduler& owner = detail::scheduler::current();
  auto* const made = new detail::spawned_job<detail::call_operation_for<F, Args...>>(
      std::forward<F>(function), std::forward<Args>(args)...);
  detail::ref_ptr<detail::job_state> state(made);
  made->launch(owner, made->body());
  return detail::access::make<job<async_result_t<F, Args...>>>(std::move(state));
}

/// Like `spawn`, but the task inherits no domain and no task-local value. It is for a library's own
/// long-lived tasks, which would otherwise keep those of whichever caller started them.
template <class F, class... Args>
  requires async_function<F, Args...>
detail::job_for<F, Args...> spawn_background(F&& function, Args&&... args) {
  const detail::context_scope empty(detail::scheduler::current(), nullptr);
  return rondo::spawn(std::forward<F>(function), std::forward<Args>(args)...);
}

template <result_value T>
job<T> spawn(const task<T>& /*ready_made*/) {
  static_assert(!detail::is_task<task<T>>,
                "Write spawn(f, a, b), not spawn(f(a, b)), so that the job owns f and its "
                "arguments for as long as the task runs.");
  return {};
}

}  // namespace rondo
