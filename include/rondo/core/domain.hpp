#pragma once

#include <concepts>
#include <exception>
#include <optional>
#include <rondo/core/call.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/report.hpp>
#include <rondo/core/scope.hpp>
#include <type_traits>
#include <utility>

namespace rondo {

namespace detail {

template <class F, class... Args>
concept plain_function = std::invocable<F&, Args...> && !is_task<std::invoke_result_t<F&, Args...>>;

}  // namespace detail

/// A plain function that takes a failure, and its `failure_kind` if it wants that. A coroutine
/// would never be awaited, so it is refused.
template <class F>
concept error_handler = detail::plain_function<std::decay_t<F>, std::exception_ptr> ||
                        detail::plain_function<std::decay_t<F>, std::exception_ptr, failure_kind>;

namespace detail {

template <error_handler Handler>
class domain final : public context {
 public:
  explicit domain(Handler handler) : handler_(std::move(handler)) {}

  bool handle(const std::exception_ptr& failure, failure_kind kind) override {
    if constexpr (plain_function<Handler, std::exception_ptr>)
      handler_(std::exception_ptr(failure));
    else
      handler_(std::exception_ptr(failure), kind);
    return true;
  }

 private:
  Handler handler_;
};

template <operation_type Inner>
class [[nodiscard]] domain_operation final : public scope_operation<Inner> {
 public:
  using scope_operation<Inner>::scope_operation;

  auto value() {
    if constexpr (!std::is_void_v<value_of<Inner>>) {
      std::optional<value_of<Inner>> produced;
      if (this->inner().succeeded()) produced.emplace(this->inner().value());
      return produced;
    }
  }

 private:
  [[nodiscard]] const char* label() const noexcept override { return "with_domain"; }

  void on_inner_finished() noexcept override {
    this->set_cancelled(this->inner().was_cancelled());
    if (this->inner().failed())
      report_unhandled(this->loop(), this->link(), this->inner().failure());
  }
};

}  // namespace detail

/// An error boundary around `function(args...)`. An exception that escapes it, or any task
/// started inside it however indirectly, goes to `on_error`, even after this await has ended.
/// What `on_error` throws or spawns belongs to the outer domain. Gives the function's value as a
/// `std::optional`, empty if it threw.
template <error_handler Handler, class F, class... Args>
  requires async_function<F, Args...>
[[nodiscard]] detail::domain_operation<detail::call_operation_for<F, Args...>> with_domain(
    Handler&& on_error, F&& function, Args&&... args) {
  refuse_temporary_closure<Handler>();
  refuse_temporary_closure<F, Args...>();
  return {detail::make_ref<detail::domain<std::decay_t<Handler>>>(std::forward<Handler>(on_error)),
          detail::call_operation_for<F, Args...>(std::in_place, std::forward<F>(function),
                                                 std::forward<Args>(args)...)};
}

}  // namespace rondo
