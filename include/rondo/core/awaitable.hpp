#pragma once

#include <concepts>
#include <rondo/core/foreign.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/promise.hpp>
#include <rondo/core/task.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo {

/// What combinators take: a task or an operation, which is moved in, or a timer, a job or a
/// foreign awaitable.
template <class T>
concept awaitable = detail::is_task<T> || detail::operation_type<T> ||
                    detail::awaitable_handle<T> || detail::foreign_awaitable<T>;

namespace detail {

template <awaitable T>
auto to_operation(T&& awaited) {
  refuse_temporary_job<T>();
  if constexpr (is_task<T>)
    return task_operation<typename T::value_type>(std::forward<T>(awaited));
  else if constexpr (operation_type<T>)
    return std::forward<T>(awaited);
  else if constexpr (awaitable_handle<T>)
    return operation_for(awaited);
  else
    return foreign_operation<T>(std::forward<T>(awaited));
}

template <awaitable T>
using operation_of = decltype(to_operation(std::declval<T>()));

/// An operation around one other, with that one's outcome unless `on_inner_finished` changes it.
template <operation_type Inner>
class wrapper : public operation, private waiter {
 public:
  [[nodiscard]] std::string describe() const override { return inner_.describe(); }
  const char* list_inner(std::vector<const operation*>& listed) const final {
    listed.push_back(&inner_);
    return label();
  }
  value_of<Inner> value() { return inner_.value(); }

 protected:
  explicit wrapper(Inner&& inner) : inner_(std::move(inner)) { start_even_if_cancelled(); }
  wrapper(wrapper&&) = default;
  ~wrapper() = default;

  bool start() override { return begin_inner(cancel_requested()); }
  void on_cancel() noexcept override { inner_.cancel(); }
  /// Its line in a task dump; empty for none, and null to show `describe` and not the inner one.
  [[nodiscard]] virtual const char* label() const noexcept { return ""; }
  virtual void on_inner_finished() noexcept { adopt_outcome(inner_); }

  bool begin_inner(bool already_cancelled) noexcept {
    if (!inner_.begin(*this, already_cancelled)) return false;
    on_inner_finished();
    return true;
  }

  [[nodiscard]] Inner& inner() noexcept { return inner_; }

 private:
  void on_finished(operation& /*finished*/) noexcept final {
    on_inner_finished();
    finish_now();
  }

  Inner inner_;
};

/// The value of an operation that succeeded, with `std::monostate` for none.
template <operation_type Operation>
non_void<value_of<Operation>> take_value(Operation& finished) {
  if constexpr (std::is_void_v<value_of<Operation>>)
    return {};
  else
    return finished.value();
}

}  // namespace detail

/// What `co_await` gives for a `T`.
template <awaitable T>
using await_result_t = detail::value_of<detail::operation_of<T>>;

/// An awaitable that gives a `Value`.
template <class T, class Value>
concept awaitable_of = awaitable<T> && std::same_as<await_result_t<T>, Value>;

}  // namespace rondo
