#pragma once

#include <concepts>
#include <memory>
#include <rondo/core/call.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/core/scope.hpp>
#include <utility>

namespace rondo {

namespace detail {

/// One task-local's value in a chain of contexts. Several chains may share the value.
class binding final : public context {
 public:
  /// `owner` keeps `value` alive.
  binding(const void* key, void* value, ref_ptr<ref_counted> owner) noexcept
      : key_(key), value_(value), owner_(std::move(owner)) {}

  [[nodiscard]] void* find(const void* key) noexcept override {
    return key == key_ ? value_ : nullptr;
  }

  [[nodiscard]] bool is_binding() const noexcept override { return true; }

  // Keeping the value that this hides would make the chain grow with each task that spawns its
  // successor.
  void attach_to(context* chain) override { outer = without_key(chain); }

 private:
  // It stops at a domain, whose handler can still see the hidden value.
  ref_ptr<context> without_key(context* chain) const {
    if (chain == nullptr || !chain->is_binding()) return ref_ptr(chain);
    const auto& first = static_cast<binding&>(*chain);
    if (first.key_ == key_) return first.outer;
    ref_ptr<context> rest = without_key(first.outer.get());
    if (rest.get() == first.outer.get()) return ref_ptr(chain);
    const auto copy = make_ref<binding>(first.key_, first.value_, first.owner_);
    copy->outer = std::move(rest);
    return copy;
  }

  const void* key_;
  void* value_;
  ref_ptr<ref_counted> owner_;
};

}  // namespace detail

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
    refuse_temporary_closure<F, Args...>();
    const auto stored = detail::make_ref<holder>(std::move(value));
    return {detail::make_ref<detail::binding>(this, std::addressof(stored->value), stored),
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
  struct holder final : detail::ref_counted {
    explicit holder(T&& given) : value(std::move(given)) {}

    T value;
  };
};

}  // namespace rondo
