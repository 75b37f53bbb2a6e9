#pragma once

#include <concepts>
#include <functional>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/task.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

namespace rondo::http::internal {

/// A function of any type, with its further arguments.
template <result_value Result, class Subject>
class callback {
 public:
  callback() noexcept = default;
  callback(callback&&) = delete;
  virtual ~callback() = default;

  virtual task<Result> operator()(Subject& subject) = 0;
};

/// Each of `Args` is a reference, and says how the stored argument is passed: as an lvalue if there
/// are many calls, or as an rvalue if there is one.
template <result_value Result, class Subject, class F, class... Args>
class bound_callback final : public callback<Result, Subject> {
 public:
  template <class G, class... Values>
  explicit bound_callback(G&& function, Values&&... args)
      : function_(std::forward<G>(function)), args_(std::forward<Values>(args)...) {}

  task<Result> operator()(Subject& subject) override {
    if constexpr (std::same_as<std::invoke_result_t<F&, Subject&, Args...>, task<Result>>)
      return call(subject);
    else
      return call_in_task(subject);
  }

 private:
  auto call(Subject& subject) {
    return std::apply(
        [&](auto&... args) {
          if constexpr (async_invocable<F&, Subject&, Args...>)
            return async_invoke(function_, subject, static_cast<Args>(args)...);
          else
            return std::invoke(function_, subject, static_cast<Args>(args)...);
        },
        args_);
  }

  task<Result> call_in_task(Subject& subject) { co_return call(subject); }

  F function_;
  std::tuple<std::remove_reference_t<Args>...> args_;
};

}  // namespace rondo::http::internal
