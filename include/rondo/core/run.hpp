#pragma once

#include <exception>
#include <rondo/base/error.hpp>
#include <rondo/core/call.hpp>
#include <rondo/core/loop.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/core/task.hpp>
#include <string>
#include <utility>

namespace rondo {
namespace detail {

/// The task that `run` was given. Its failure ends the loop at once.
class main_task final : private root_task, private waiter {
 public:
  explicit main_task(task_stack& body) noexcept : body_(body) {}

  void run_on(loop& host) {
    owner_.add_root(*this);
    if (body_.begin(*this, false)) on_finished(body_);
    host.run();
    if (!body_.waiting()) {
      host.finish();
      body_.throw_unless_succeeded();
      return;
    }
    owner_.fail(std::make_exception_ptr(
        error(host.alive() ? std::make_error_code(std::errc::operation_canceled)
                           : make_error_code(errc::never_finishes),
              "the loop ended before the main task could finish " + body_.describe())));
    host.finish();
  }

 private:
  void cancel() noexcept override { body_.cancel(); }
  [[nodiscard]] task_stack& body() noexcept override { return body_; }

  void on_finished(operation& /*finished*/) noexcept override {
    unlink();
    if (body_.failed()) owner_.fail(body_.failure());
  }

  task_stack& body_;
  scheduler& owner_ = scheduler::current();
};

}  // namespace detail

/// Makes a loop, runs `function(args...)` on it until nothing keeps the loop alive, cancels the
/// tasks that are left, and returns the function's value. Rethrows an exception that nothing
/// handled, and throws `error` if the function's own task could not finish.
template <class F, class... Args>
  requires async_function<F, Args...>
async_result_t<F, Args...> run(loop_options options, F&& function, Args&&... args) {
  loop host(options);
  detail::call_operation_for<F, Args...> body(std::in_place, std::forward<F>(function),
                                              std::forward<Args>(args)...);
  detail::main_task(body).run_on(host);
  return body.value();
}

template <class F, class... Args>
  requires async_function<F, Args...>
async_result_t<F, Args...> run(F&& function, Args&&... args) {
  return run(loop_options{}, std::forward<F>(function), std::forward<Args>(args)...);
}

template <result_value T>
void run(const task<T>& /*ready_made*/) {
  static_assert(!detail::is_task<task<T>>, "Write run(f, a, b), not run(f(a, b)).");
}

}  // namespace rondo
