#pragma once

#include <concepts>
#include <optional>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/task.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

namespace rondo {

/// `F` gives an awaitable when it is called, as by `std::thread`, with its own copies of `Args`.
template <class F, class... Args>
concept async_function = async_invocable<std::decay_t<F>, std::decay_t<Args>...>;

/// What awaiting such a call gives.
template <class F, class... Args>
  requires async_function<F, Args...>
using async_result_t = await_result_t<std::invoke_result_t<std::decay_t<F>, std::decay_t<Args>...>>;

namespace detail {

/// A function with its arguments. `invoke` and `make_task` move from them, and so are called once.
template <class F, class... Args>
class bound_call {
 public:
  template <class G, class... Values>
  explicit bound_call(std::in_place_t /*tag*/, G&& function, Values&&... args)
      : function_(std::forward<G>(function)), args_(std::forward<Values>(args)...) {}

  /// These call it with `first` ahead of the bound arguments.
  template <class... First>
  decltype(auto) invoke(First&&... first) {
    return std::apply(
        [&](Args&... args) -> decltype(auto) {
          return std::invoke(std::move(function_), std::forward<First>(first)...,
                             std::move(args)...);
        },
        args_);
  }
  template <class... First>
  auto make_task(First&... first) {
    return std::apply(
        [&](Args&... args) {
          return detail::invoke_as_task(std::move(function_), first..., std::move(args)...);
        },
        args_);
  }

 private:
  [[no_unique_address]] F function_;
  [[no_unique_address]] std::tuple<Args...> args_;
};

template <class F, class... Args>
using bound_call_for = bound_call<std::decay_t<F>, std::decay_t<Args>...>;

/// For a plain function where a task is wanted.
template <class Call, class... First>
task<> invoke_in_task(Call& call, First&... first) {
  call.invoke(first...);
  co_return;
}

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
      this->adopt(call_->make_task());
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
