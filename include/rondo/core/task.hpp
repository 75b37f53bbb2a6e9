#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/base/result.hpp>
#include <rondo/core/promise.hpp>
#include <rondo/core/task_stack.hpp>
#include <source_location>
#include <type_traits>
#include <utility>

namespace rondo {
namespace detail {

/// Holds a `T` that is set once and taken once; nothing at all for `void`.
template <result_value T>
class value_slot {
 public:
  template <std::convertible_to<T> Value = T>
  void return_value(Value&& value) {
    value_.emplace(std::forward<Value>(value));
  }
  void move_from(value_slot& other) { value_.emplace(other.take()); }
  T take() { return std::move(*value_); }

 private:
  std::optional<T> value_;
};

template <>
class value_slot<void> {
 public:
  void return_void() const noexcept {}
  void move_from(value_slot& /*other*/) const noexcept {}
  void take() const noexcept {}
};

template <result_value T>
class task_promise : public promise_base, public value_slot<T> {
 public:
  explicit task_promise(std::source_location coroutine = std::source_location::current()) noexcept
      : promise_base(coroutine) {}
  task<T> get_return_object() noexcept { return task<T>(*this); }

  using promise_base::await_transform;
  template <class Operation>
  auto await_transform(propagated<Operation>&& awaited,
                       std::source_location at = std::source_location::current()) noexcept {
    awaiting_at = at;
    return awaited.in(*chain);
  }
};

template <result_value T>
unique_frame<task_promise<T>> take_frame(task<T>& from);

}  // namespace detail

/// A coroutine that gives a `T`. It does nothing until it is awaited, which can be done once.
template <class T>
class [[nodiscard]] task {
  static_assert(result_value<T>, "A task gives void, or an object that can be moved.");

 public:
  using promise_type = detail::task_promise<T>;
  using value_type = T;

  task(task&&) noexcept = default;
  task& operator=(task&&) noexcept = default;
  [[gnu::always_inline]] ~task() { frame_.reset_unfinished(); }

 private:
  friend promise_type;
  friend detail::unique_frame<promise_type> detail::take_frame<T>(task& from);

  explicit task(promise_type& promise) noexcept : frame_(promise) {}

  detail::unique_frame<promise_type> frame_;
};

namespace detail {

template <class T>
inline constexpr bool is_task = false;
template <result_value T>
inline constexpr bool is_task<task<T>> = true;

[[noreturn, gnu::cold]] inline void throw_cancelled() { throw cancelled{}; }

[[noreturn, gnu::cold]] inline void throw_spent_task() {
  throw usage_error("rondo: a task was awaited twice, or after it was moved from");
}

template <result_value T>
[[gnu::always_inline]] inline unique_frame<task_promise<T>> take_frame(task<T>& from) {
  if (!from.frame_) throw_spent_task();
  return std::move(from.frame_);
}

/// Runs a task in the task stack of the coroutine that awaits it.
template <result_value T>
class task_awaiter : public std::suspend_always {
 public:
  task_awaiter(frame& caller, task<T>&& awaited) : callee_(take_frame(awaited)) {
    if (caller.chain->cancel_requested()) throw_cancelled();
    callee_->caller = &caller;
    callee_->chain = caller.chain;
  }

  std::coroutine_handle<> await_suspend(std::coroutine_handle<> /*self*/) const noexcept {
    return callee_->chain->transfer_to(&*callee_);
  }

  T await_resume() {
    if (callee_->exception) callee_->rethrow();
    return callee_->take();
  }

 private:
  unique_frame<task_promise<T>> callee_;
};

/// Runs a task in a task stack of its own, so that it can be cancelled apart from its caller. The
/// frame, and so the task's parameters, are destroyed as soon as it ends.
template <result_value T>
class task_operation : public task_stack {
 public:
  explicit task_operation(task<T> body) : body_(take_frame(body)) {}
  task_operation(task_operation&&) = default;
  virtual ~task_operation() = default;

  T value() { return result_.take(); }

  using operation::start_even_if_cancelled;

 protected:
  task_operation() noexcept = default;

  void adopt(task<T> body) { body_ = take_frame(body); }

  bool start() override { return launch(*body_); }

  void collect() noexcept override {
    try {
      if (body_->exception)
        adopt_exception(*body_);
      else
        result_.move_from(*body_);
    } catch (...) {
      set_exception(std::current_exception());
    }
    body_.reset();
  }

 private:
  unique_frame<task_promise<T>> body_;
  [[no_unique_address]] value_slot<T> result_;
};

}  // namespace detail
}  // namespace rondo
