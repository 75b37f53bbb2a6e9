#pragma once

#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/core/task.hpp>
#include <utility>

namespace rondo {
namespace detail {

template <operation_type Inner>
class [[nodiscard]] in_context_operation final : public wrapper<Inner> {
 public:
  in_context_operation(ref_ptr<context> chain, Inner&& inner)
      : wrapper<Inner>(std::move(inner)), chain_(std::move(chain)) {}

 private:
  bool start() override {
    const context_scope inside(this->loop(),
                               chain_ ? chain_.get() : this->loop().current_context());
    return wrapper<Inner>::start();
  }

  ref_ptr<context> chain_;
};

}  // namespace detail

/// The task-local values and the domain of a task, kept for work that another task will run on its
/// behalf. It belongs to that task's thread. An empty one changes nothing.
class task_context {
 public:
  task_context() noexcept = default;

  /// The running task's; empty on a thread with no loop.
  [[nodiscard]] static task_context current() noexcept {
    task_context taken;
    if (detail::thread_scheduler != nullptr)
      taken.chain_ = detail::ref_ptr(detail::thread_scheduler->current_context());
    return taken;
  }

  /// Runs `awaited` with these in place of its caller's.
  template <awaitable T>
  detail::in_context_operation<detail::operation_of<T>> run(T&& awaited) const {
    return {chain_, detail::to_operation(std::forward<T>(awaited))};
  }

  /// The same as a task, for the caller to await. It costs nothing if these are the caller's own.
  template <result_value T>
  task<T> run_task(task<T> awaited) const {
    if (!chain_ || chain_.get() == current().chain_.get()) return awaited;
    return detail::to_task(run(std::move(awaited)));
  }

 private:
  detail::ref_ptr<detail::context> chain_;
};

}  // namespace rondo
