#pragma once

#include <rondo/core/awaitable.hpp>
#include <rondo/core/call.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/report.hpp>
#include <rondo/sync/shield.hpp>
#include <string>
#include <utility>

namespace rondo {
namespace detail {

template <operation_type Body, operation_type Cleanup>
class [[nodiscard]] finally_operation final : public operation, private waiter {
 public:
  finally_operation(Body&& body, Cleanup&& cleanup)
      : body_(std::move(body)), cleanup_(std::in_place, std::move(cleanup)) {
    start_even_if_cancelled();
  }

  [[nodiscard]] std::string describe() const override {
    const bool cleanup_matters = cleanup_.waiting() || (cleanup_.failed() && !body_.failed());
    return cleanup_matters ? cleanup_.describe() : body_.describe();
  }
  value_of<Body> value() { return body_.value(); }

  const char* list_inner(std::vector<const operation*>& inner) const override {
    inner.insert(inner.end(), {&body_, &cleanup_});
    return "finally";
  }

 private:
  bool start() override {
    context_ = loop().current_context();
    return body_.begin(*this, cancel_requested()) && clean_up();
  }

  void on_cancel() noexcept override {
    body_.cancel();
    cleanup_.cancel();
  }

  void on_finished(operation& finished) noexcept override {
    if (&finished == &body_ ? clean_up() : conclude()) finish_now();
  }

  bool clean_up() noexcept {
    const context_scope inherited(loop(), context_);
    return cleanup_.begin(*this, cancel_requested()) && conclude();
  }

  bool conclude() noexcept {
    adopt_outcome(body_);
    if (body_.failed() && cleanup_.failed())
      report_secondary(loop(), context_, cleanup_.failure());
    else if (!body_.failed() && !cleanup_.succeeded())
      adopt_outcome(cleanup_);
    return true;
  }

  Body body_;
  shield_operation<Cleanup> cleanup_;
  context* context_ = nullptr;
};

}  // namespace detail

/// Awaits `body` and then, however that ended, awaits `cleanup` under a shield. The outcome is
/// the body's, unless only the clean-up failed.
template <awaitable Body, awaitable Cleanup>
detail::finally_operation<detail::operation_of<Body>, detail::operation_of<Cleanup>> finally(
    Body&& body, Cleanup&& cleanup) {
  return {detail::to_operation(std::forward<Body>(body)),
          detail::to_operation(std::forward<Cleanup>(cleanup))};
}

/// The same, with `cleanup(args...)` called only once the body has ended.
template <awaitable Body, class F, class... Args>
  requires async_function<F, Args...>
auto finally(Body&& body, F&& cleanup, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  // Deduced, since clang would instantiate a spelled-out type before it checks the constraint.
  return rondo::finally(std::forward<Body>(body),
                        detail::call_operation_for<F, Args...>(
                            std::in_place, std::forward<F>(cleanup), std::forward<Args>(args)...));
}

/// The same for a plain function.
template <awaitable Body, class F, class... Args>
  requires std::is_void_v<std::invoke_result_t<std::decay_t<F>, std::decay_t<Args>...>>
auto finally(Body&& body, F&& cleanup, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  using call = detail::bound_call_for<F, Args...>;
  return finally(
      std::forward<Body>(body), [](call&& bound) { return detail::invoke_in_task(bound); },
      call(std::in_place, std::forward<F>(cleanup), std::forward<Args>(args)...));
}

}  // namespace rondo
