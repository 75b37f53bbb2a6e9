#pragma once

#include <concepts>
#include <functional>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/propagate.hpp>
#include <rondo/core/task.hpp>
#include <type_traits>
#include <utility>

namespace rondo {

/// Calling `F` with `Args` gives something that can be awaited.
template <class F, class... Args>
concept async_invocable = awaitable<std::invoke_result_t<F, Args...>>;

namespace detail {

template <class T>
using unwrapped = std::conditional_t<
    std::same_as<std::unwrap_reference_t<std::remove_cvref_t<T>>, std::remove_cvref_t<T>>, T,
    std::unwrap_reference_t<std::remove_cvref_t<T>>>;

/// Passing an `Arg` as a `Parameter` makes no temporary for a reference to bind to.
template <class Parameter, class Arg>
concept passes_directly =
    !std::is_reference_v<Parameter> || std::convertible_to<std::remove_reference_t<unwrapped<Arg>>*,
                                                           std::remove_reference_t<Parameter>*>;

template <class... Parameters>
struct parameter_list {
  template <class... Args>
  static consteval bool takes_directly() {
    if constexpr (sizeof...(Args) == sizeof...(Parameters))
      return (passes_directly<Parameters, Args> && ...);
    else
      return false;
  }
};

template <class Result, class... Parameters>
parameter_list<Parameters...> parameters_of(Result (*)(Parameters...));
template <class Result, class Object, class... Parameters>
parameter_list<Parameters...> parameters_of(Result (Object::*)(Parameters...));
template <class Result, class Object, class... Parameters>
parameter_list<Parameters...> parameters_of(Result (Object::*)(Parameters...) const);

/// The first argument, a member function's object, is not among the parameters.
template <class Member, class Object, class... Args>
consteval bool takes_rest_directly() {
  return decltype(parameters_of(std::declval<Member>()))::template takes_directly<Args...>();
}

/// Whether the call's signature is known, and shows that it makes no temporary.
template <class F, class... Args>
consteval bool calls_directly() {
  if constexpr (requires { parameters_of(&F::operator()); })
    return decltype(parameters_of(&F::operator()))::template takes_directly<Args...>();
  else if constexpr (!requires(F function) { parameters_of(function); })
    return false;
  else if constexpr (std::is_member_pointer_v<F>)
    return takes_rest_directly<F, Args...>();
  else
    return takes_rest_directly<F, void, Args...>();
}

template <class Object, class Member, class Holder>
auto& object_in(Member Object::* /*member*/, Holder& holder) noexcept {
  if constexpr (std::convertible_to<Holder&, const Object&>)
    return static_cast<unwrapped<Holder&>>(holder);
  else
    return *holder;
}

// A temporary lasts until the end of the expression that made it, so each of these makes the call
// itself, in the expression that awaits. Those of `std::invoke` would be gone before the task ran.
// g++ 12 warns about the linkage of a header's coroutine frame that holds a user's lambda.
#ifndef __clang__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif
template <result_value T, class F, class... Args>
task<T> call_in_frame(F&& function, Args&&... args) {
  co_return co_await static_cast<unwrapped<F&&>>(function)(std::forward<Args>(args)...);
}

template <result_value T, class Member, class Holder, class... Args>
task<T> call_member_in_frame(Member member, Holder&& holder, Args&&... args) {
  auto& object = object_in(member, holder);
  co_return co_await (object.*member)(std::forward<Args>(args)...);
}

template <operation_type Operation>
task<value_of<Operation>> await_in_task(Operation awaited) {
  co_return co_await propagate(awaited);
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

template <class F, class... Args>
  requires async_invocable<F, Args...>
task<await_result_t<std::invoke_result_t<F, Args...>>> invoke_as_task(F&& function,
                                                                      Args&&... args) {
  using given = std::invoke_result_t<F, Args...>;
  using value = await_result_t<given>;
  if constexpr (is_task<given> && calls_directly<std::decay_t<F>, Args...>())
    return std::invoke(std::forward<F>(function), std::forward<Args>(args)...);
  else if constexpr (std::is_member_pointer_v<std::decay_t<F>>)
    return call_member_in_frame<value>(function, std::forward<Args>(args)...);
  else
    return call_in_frame<value>(std::forward<F>(function), std::forward<Args>(args)...);
}

}  // namespace detail

/// `std::invoke` for a function that gives an awaitable, as a task. An argument that is converted
/// for a reference parameter lives as long as the task. `function` and `args` must too.
template <class F, class... Args>
  requires async_invocable<F, Args...>
task<await_result_t<std::invoke_result_t<F, Args...>>> async_invoke(F&& function, Args&&... args) {
  refuse_temporary_closure<F>();
  return detail::invoke_as_task(std::forward<F>(function), std::forward<Args>(args)...);
}

}  // namespace rondo
