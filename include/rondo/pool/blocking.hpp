#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <optional>
#include <rondo/base/result.hpp>
#include <rondo/base/worker_pool.hpp>
#include <rondo/core/call.hpp>
#include <rondo/core/operation.hpp>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo {
namespace detail {

// As with `std::jthread`, the token comes first.
template <class F, class... Args>
concept takes_stop_token = std::invocable<F, std::stop_token, Args...>;

template <class F, class... Args>
using blocking_result =
    std::remove_cvref_t<typename std::conditional_t<takes_stop_token<F, Args...>,
                                                    std::invoke_result<F, std::stop_token, Args...>,
                                                    std::invoke_result<F, Args...>>::type>;

}  // namespace detail

/// A plain function that can be called with its own copies of `Args`, after a `std::stop_token`
/// if it wants one.
template <class F, class... Args>
concept blocking_function =
    (std::invocable<std::decay_t<F>, std::decay_t<Args>...> ||
     detail::takes_stop_token<std::decay_t<F>, std::decay_t<Args>...>) &&
    !detail::is_task<detail::blocking_result<std::decay_t<F>, std::decay_t<Args>...>>;

namespace detail {

/// A call for a worker thread, and what came of it.
template <class F, class... Args>
class blocking_call {
 public:
  using value_type = blocking_result<F, Args...>;

  template <class... Parts>
  explicit blocking_call(std::in_place_t tag, Parts&&... parts)
      : call_(tag, std::forward<Parts>(parts)...) {
    if constexpr (takes_stop_token<F, Args...>) stop_ = std::stop_source();
  }

  void execute() noexcept {
    try {
      if constexpr (std::is_void_v<value_type>)
        invoke();
      else
        value_.return_value(invoke());
    } catch (const cancelled&) {
      gave_up_ = true;
    } catch (...) {
      thrown_ = std::current_exception();
    }
  }

  void request_stop() noexcept { stop_.request_stop(); }

  void report_to(operation& awaiting) noexcept {
    awaiting.set_cancelled(gave_up_);
    awaiting.set_exception(std::move(thrown_));
  }

  value_type take() { return value_.take(); }

 private:
  value_type invoke() {
    if constexpr (takes_stop_token<F, Args...>)
      return call_.invoke(stop_.get_token());
    else
      return call_.invoke();
  }

  bound_call<F, Args...> call_;
  std::stop_source stop_{std::nostopstate};
  [[no_unique_address]] value_slot<value_type> value_;
  std::exception_ptr thrown_;
  bool gave_up_ = false;
};

template <class F, class... Args>
using blocking_call_for = blocking_call<std::decay_t<F>, std::decay_t<Args>...>;

template <class Call>
class [[nodiscard]] blocking_operation final : public operation,
                                               private work,
                                               public ref_control<blocking_operation<Call>> {
 public:
  template <class... Parts>
  explicit blocking_operation(std::shared_ptr<worker_pool> pool, Parts&&... parts)
      : pool_(std::move(pool)), call_(std::in_place, std::forward<Parts>(parts)...) {}

  [[nodiscard]] std::string describe() const override { return "a job on pool " + pool_->name(); }
  typename Call::value_type value() { return call_.take(); }

 private:
  friend ref_control<blocking_operation>;

  /// An unref'd job that has begun is still awaited when the loop ends.
  void set_ref(bool ref) noexcept { ref_ = ref; }

  bool start() override {
    pool_->submit(*this, loop().mail());
    loop().job_began();
    keep_alive(ref_);
    return false;
  }

  void on_cancel() noexcept override {
    if (pool_->withdraw(*this)) {
      loop().job_ended();
      operation::on_cancel();
    } else {
      keep_alive(true);
      call_.request_stop();
    }
  }

  void execute() noexcept override { call_.execute(); }

  void deliver() noexcept override {
    loop().job_ended();
    call_.report_to(*this);
    finish_now();
  }

  std::shared_ptr<worker_pool> pool_;
  Call call_;
  bool ref_ = true;
};

template <class F, class... Args>
using blocking_operation_for = blocking_operation<blocking_call_for<F, Args...>>;

[[gnu::visibility("default")]] inline const std::shared_ptr<worker_pool>& default_pool() {
  static const auto pool = std::make_shared<worker_pool>("rondo-blocking", configured_pool_size());
  return pool;
}

}  // namespace detail

/// Calls `function(args...)` on a worker thread and resumes in the poll phase with its value or
/// exception. A job that has not begun is cancelled outright. One that has is awaited, so it may
/// borrow; it sees the request through its `std::stop_token` and may throw `cancelled`.
template <class F, class... Args>
  requires blocking_function<F, Args...>
detail::blocking_operation_for<F, Args...> blocking(F&& function, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  return detail::blocking_operation_for<F, Args...>(
      detail::default_pool(), std::forward<F>(function), std::forward<Args>(args)...);
}

}  // namespace rondo
