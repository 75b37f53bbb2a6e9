#pragma once

#include <concepts>
#include <optional>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/task.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

namespace rondo {

/// `F` gives an awaitable when it is called, as by `std::thread`, with its own copies of `Args`.
template <class F, class... Args>
concept async_function = std::invocable<std::decay_t<F>, std::decay_t<Args>...> &&
                         awaitable<std::invoke_result_t<std::decay_t<F>, std::decay_t<Args>...>>;

/// What awaiting such a call gives.
template <class F, class... Args>
  requires async_function<F, Args...>
using async_result_t = await_result_t<std::invoke_result_t<std::decay_t<F>, std::decay_t<Args>...>>;

namespace detail {

// g++ 12 warns about the linkage of a header's coroutine frame that holds a user's lambda.
#ifndef __clang__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif
template <operation_type Operation>
task<value_of<Operation>> await_in_task(Operation awaited) {
  co_return co_await awaited;
}
#ifndef __clang__
#pragma GCC diagnostic pop
#endif

template <awaitable T>
task<await_result_t<T>> to_task(T&& awaited) {
  if constexpr (is_task<T>)
    return std::forward<T>(awaited);
  else
    return await_in_task(to_operation(std::forward<T>(awaited)));
}

/// A function with its arguments, to be called once.
template <class F, class... Args>
class bound_call {
 public:
  template <class G, class... Values>
  explicit bound_call(std::in_place_t /*tag*/, G&& function, Values&&... args)
      : function_(std::forward<G>(function)), args_(std::forward<Values>(args)...) {}

  /// Calls it with `first` ahead of the bound arguments.
  template <class... First>
  decltype(auto) operator()(First&&... first) {
    return std::apply(std::move(function_),
                      lined_up(std::index_sequence_for<Args...>{}, std::forward<First>(first)...));
  }

 private:
  template <std::size_t... Index, class... First>
  std::tuple<First&&..., Args&&...> lined_up(std::index_sequence<Index...> /*indices*/,
                                             First&&... first) noexcept {
    return {std::forward<First>(first)..., std::move(std::get<Index>(args_))...};
  }

  [[no_unique_address]] F function_;
  [[no_unique_address]] std::tuple<Args...> args_;
};

template <class F, class... Args>
using bound_call_for = bound_call<std::decay_t<F>, std::decay_t<Args>...>;

/// Calls a function when it is begun, and runs the task that this gives. The function and its
/// arguments, which that task may refer to, live exactly as long.
template <class F, class... Args>
class call_operation final : public task_operation<async_result_t<F, Args...>> {
  using base = task_operation<async_result_t<F, Args...>>;

 public:
  template <class... Parts>
  explicit call_operation(std::in_place_t tag, Parts&&... parts)
      : call_(tag, tag, std::forward<Parts>(parts)...) {}

 private:
  bool start() override {
    try {
      this->adopt(to_task((*call_)()));
    } catch (...) {
      call_.reset();
      throw;
    }
    return base::start();
  }

  void collect() noexcept override {
    base::collect();
    call_.reset();
  }

  std::optional<bound_call<F, Args...>> call_;
};

template <class F, class... Args>
using call_operation_for = call_operation<std::decay_t<F>, std::decay_t<Args>...>;

}  // namespace detail
}  // namespace rondo
