#pragma once

#include <concepts>
#include <memory>
#include <rondo/core/call.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/core/scope.hpp>
#include <utility>

namespace rondo {

/// Names a value that a task carries, such as a request id. Every task started inside a `scope`
/// sees that scope's value, and keeps it alive. Usually a global, which all threads may share.
template <std::move_constructible T>
class task_local {
 public:
  constexpr task_local() noexcept = default;
  task_local(task_local&&) = delete;
  ~task_local() = default;

  /// Runs `function(args...)` with `value` as this task-local's value.
  template <class F, class... Args>
    requires async_function<F, Args...>
  [[nodiscard]] detail::scope_operation<detail::call_operation_for<F, Args...>> scope(
      T value, F&& function, Args&&... args) const {
    return {detail::make_ref<binding>(this, std::move(value)),
            detail::call_operation_for<F, Args...>(std::in_place, std::forward<F>(function),
                                                   std::forward<Args>(args)...)};
  }

  /// The running task's value; null outside any scope, and on a thread with no loop.
  [[nodiscard]] T* get() const noexcept {
    if (detail::thread_scheduler == nullptr) return nullptr;
    detail::context* link = detail::thread_scheduler->current_context();
    for (; link != nullptr; link = link->outer.get())
      if (void* const found = link->find(this)) return static_cast<T*>(found);
    return nullptr;
  }

 private:
  class binding final : public detail::context {
   public:
    binding(const task_local* key, T&& value) : key_(key), value_(std::move(value)) {}
    [[nodiscard]] void* find(const void* key) noexcept override {
      return key == key_ ? std::addressof(value_) : nullptr;
    }
    [[nodiscard]] bool hides(context& other) const noexcept override {
      return other.find(key_) != nullptr;
    }

   private:
    const task_local* key_;
    T value_;
  };
};

}  // namespace rondo
