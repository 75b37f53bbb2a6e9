#pragma once

#include <concepts>
#include <coroutine>
#include <exception>
#include <optional>
#include <rondo/base/log.hpp>
#include <rondo/base/result.hpp>
#include <rondo/base/spare_stack.hpp>
#include <rondo/core/closure_check.hpp>
#include <rondo/core/foreign.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/task_stack.hpp>
#include <source_location>
#include <type_traits>
#include <utility>

namespace rondo {

// `T` is checked inside, so that a class can declare a static member that gives a task of that
// class.
template <class T = void>
class task;

namespace detail {

template <result_value T>
class task_awaiter;

/// A handle that stands for an operation when awaited, as a timer or a job does.
template <class T>
concept awaitable_handle = requires(T& handle) {
  { operation_for(handle) } -> operation_type;
};

/// `Operation` is a reference if it lives elsewhere in the `co_await` expression.
template <class Operation>
class operation_awaiter {
 public:
  operation_awaiter(task_stack& chain, Operation&& awaited)
      : chain_(chain), operation_(std::forward<Operation>(awaited)) {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }
  [[gnu::always_inline]] bool await_suspend(std::coroutine_handle<> /*self*/) {
    return chain_.suspend_for(operation_);
  }
  decltype(auto) await_resume() {
    operation_.throw_unless_succeeded();
    return operation_.value();
  }

 private:
  task_stack& chain_;
  Operation operation_;
};

/// One that usually need not wait, and can tell so for less than it costs to make its operation.
template <class T>
concept quick_awaitable = awaitable_handle<T> && requires(T& handle) {
  { handle.try_now() } -> std::same_as<bool>;
};

template <quick_awaitable Handle>
class quick_awaiter {
 public:
  quick_awaiter(task_stack& chain, Handle& awaited) noexcept : chain_(chain), handle_(awaited) {}

  [[gnu::always_inline]] bool await_ready() {
    return chain_.may_go_on() && handle_.try_now() && chain_.go_on();
  }
  bool await_suspend(std::coroutine_handle<> /*self*/) {
    return chain_.suspend_for(slow_.emplace(operation_for(handle_)));
  }
  [[gnu::always_inline]] decltype(auto) await_resume() {
    if (!slow_) return handle_.value();
    slow_->throw_unless_succeeded();
    return slow_->value();
  }

 private:
  task_stack& chain_;
  Handle& handle_;
  std::optional<decltype(operation_for(std::declval<Handle&>()))> slow_;
};

/// What `propagate` gives. `Operation` is a reference if it lives elsewhere in the frame.
template <class Operation>
class propagated final : private waiter {
 public:
  class awaiter : public std::suspend_always {
   public:
    explicit awaiter(propagated& own) noexcept : own_(own) {}

    bool await_suspend(std::coroutine_handle<> /*self*/) const {
      if (own_.chain_->suspend_for(own_.operation_, own_)) return true;
      if (own_.operation_.succeeded()) return false;
      own_.chain_->end_running_frame(own_.operation_);
      return true;
    }
    decltype(auto) await_resume() const { return own_.operation_.value(); }

   private:
    propagated& own_;
  };

  /// A function makes the operation in place, since some are costly to move and some cannot be.
  explicit propagated(std::invocable auto make) : operation_(make()) {}

  awaiter in(task_stack& chain) noexcept {
    chain_ = &chain;
    return awaiter(*this);
  }

 private:
  void on_finished(operation& /*finished*/) noexcept override { chain_->resume_or_end(operation_); }

  task_stack* chain_ = nullptr;
  Operation operation_;
};

/// Passes control to the frame that is owed the result.
class return_awaiter : public std::suspend_always {
 public:
  template <std::derived_from<frame> Promise>
  [[gnu::always_inline]] std::coroutine_handle<> await_suspend(
      std::coroutine_handle<Promise> self) const noexcept {
    return self.promise().chain->transfer_to(self.promise().caller);
  }
};

/// g++ 12 puts a condition's temporary ahead of the frame's header if there is no other local.
/// Such a coroutine would never run, or crash, so it is refused as soon as it is made.
class initial_awaiter : public std::suspend_always {
 public:
  explicit initial_awaiter(const frame& own) noexcept : own_(&own) {}

  void await_suspend(std::coroutine_handle<> self) const noexcept {
    if (self.address() != own_->handle.address())
      fatal(
          "this compiler miscompiles a coroutine that has co_await in a condition and no local "
          "variable. Add any local variable to ",
          own_->function.function_name());
  }

 private:
  const frame* own_;
};

/// What tasks and generators have in common: a lazy start, and the things that they can await.
class promise_base : public frame {
  using location = std::source_location;

 public:
  initial_awaiter initial_suspend() noexcept { return initial_awaiter(*this); }
  return_awaiter final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept { exception = std::current_exception(); }

  template <result_value T>
  task_awaiter<T> await_transform(task<T>& awaited, location at = location::current()) {
    awaiting_at = at;
    return task_awaiter<T>(*this, std::move(awaited));
  }
  template <result_value T>
  task_awaiter<T> await_transform(task<T>&& awaited, location at = location::current()) {
    return await_transform(awaited, at);
  }

  template <class Operation>
    requires operation_type<std::remove_reference_t<Operation>>
  operation_awaiter<Operation&> await_transform(Operation&& awaited,
                                                location at = location::current()) noexcept {
    awaiting_at = at;
    return {*chain, awaited};
  }

  template <awaitable_handle Handle>
  auto await_transform(Handle&& awaited, location at = location::current()) {
    refuse_temporary_job<Handle>();
    awaiting_at = at;
    if constexpr (quick_awaitable<Handle>)
      return quick_awaiter<std::remove_reference_t<Handle>>(*chain, awaited);
    else
      return operation_awaiter<decltype(operation_for(awaited))>(*chain, operation_for(awaited));
  }

  template <foreign_awaitable Awaitable>
  auto await_transform(Awaitable&& awaited, location at = location::current()) {
    using bridged = foreign_operation<Awaitable&&>;
    awaiting_at = at;
    return operation_awaiter<bridged>(*chain, bridged(std::forward<Awaitable>(awaited)));
  }

 protected:
  explicit promise_base(location coroutine) noexcept { function = coroutine; }
};

/// Owns a coroutine.
template <std::derived_from<frame> Promise>
class unique_frame {
 public:
  unique_frame() noexcept = default;
  explicit unique_frame(Promise& promise) noexcept : promise_(&promise) {
    promise.handle = std::coroutine_handle<Promise>::from_promise(promise);
  }
  unique_frame(unique_frame&& other) noexcept : promise_(std::exchange(other.promise_, nullptr)) {}
  unique_frame& operator=(unique_frame other) noexcept {
    std::swap(promise_, other.promise_);
    return *this;
  }
  [[gnu::always_inline]] ~unique_frame() {
    if (promise_ != nullptr) promise_->handle.destroy();
  }

  void reset() noexcept { const unique_frame dropped(std::move(*this)); }

  /// The same for a coroutine that has not ended, and so may own a long chain of others.
  [[gnu::always_inline]] void reset_unfinished() noexcept {
    if (promise_ != nullptr) destroy_nested(std::exchange(promise_, nullptr)->handle);
  }

  explicit operator bool() const noexcept { return promise_ != nullptr; }
  Promise& operator*() const noexcept { return *promise_; }
  Promise* operator->() const noexcept { return promise_; }

 private:
  Promise* promise_ = nullptr;
};

}  // namespace detail
}  // namespace rondo
