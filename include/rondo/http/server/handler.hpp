#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/response.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <type_traits>
#include <utility>

namespace rondo::http {
namespace internal {

template <class T>
concept answer = std::same_as<T, task<response>> || std::same_as<T, response>;

}  // namespace internal

/// Takes a `request&`, then the `Args` that all requests share, and gives a `task<response>`, or a
/// `response` if it never waits.
template <class F, class... Args>
concept request_handler =
    internal::answer<std::invoke_result_t<std::decay_t<F>&, request&, std::decay_t<Args>&...>>;

/// Any request handler, with its arguments. Copies share them.
class handler {
 public:
  template <class F, class... Args>
    requires(!std::same_as<std::decay_t<F>, handler> && request_handler<F, Args...>)
  handler(F&& function, Args&&... args)
      : call_(erased::make([function = std::forward<F>(function),
                            ... shared = std::forward<Args>(args)](request& asked) mutable {
          if constexpr (async_invocable<std::decay_t<F>&, request&, std::decay_t<Args>&...>)
            return async_invoke(function, asked, shared...);
          else
            return call_in_task(function, asked, shared...);
        })) {}

  task<response> operator()(request& asked) const { return (*call_)(asked); }

 private:
  using erased = lowlevel::callable<task<response>, request&>;

  template <class F, class... Args>
  static task<response> call_in_task(F& function, Args&... args) {
    co_return std::invoke(function, args...);
  }

  std::shared_ptr<erased> call_;
};

}  // namespace rondo::http
