#pragma once

#include <concepts>
#include <memory>
#include <rondo/core/task.hpp>
#include <rondo/http/callback.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/response.hpp>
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
      : call_(std::make_shared<
              internal::bound_callback<response, request, std::decay_t<F>, std::decay_t<Args>&...>>(
            std::forward<F>(function), std::forward<Args>(args)...)) {}

  task<response> operator()(request& asked) const { return (*call_)(asked); }

 private:
  std::shared_ptr<internal::callback<response, request>> call_;
};

}  // namespace rondo::http
