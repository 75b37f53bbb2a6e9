#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/response.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

namespace rondo::http {
namespace internal {

template <class T>
concept answer = std::same_as<T, task<response>> || std::same_as<T, response>;

/// A handler or a middleware, with the arguments that all requests share. `Extra` is what it takes
/// between the request and those.
template <class... Extra>
class request_function {
 public:
  template <class F, class... Args>
  static std::shared_ptr<request_function> make(F&& function, Args&&... args) {
    return std::make_shared<bound<std::decay_t<F>, std::decay_t<Args>...>>(
        std::forward<F>(function), std::forward<Args>(args)...);
  }

  virtual task<response> call(request& asked, const Extra&... extra) = 0;
  virtual void on_refusal(request& asked) = 0;

 protected:
  ~request_function() = default;

 private:
  template <class F, class... Args>
  class bound;
};

template <class... Extra>
template <class F, class... Args>
class request_function<Extra...>::bound final : public request_function {
 public:
  template <class G, class... Values>
  explicit bound(G&& function, Values&&... args)
      : function_(std::forward<G>(function)), args_(std::forward<Values>(args)...) {}

 private:
  task<response> call(request& asked, const Extra&... extra) override {
    return std::apply([&](Args&... shared) { return start(asked, extra..., shared...); }, args_);
  }

  void on_refusal(request& asked) override {
    std::unwrap_reference_t<F>& function = function_;
    if constexpr (requires { function.on_refusal(asked); }) function.on_refusal(asked);
  }

  template <class... All>
  task<response> start(All&... all) {
    if constexpr (async_invocable<F&, All&...>)
      return async_invoke(function_, all...);
    else
      return call_in_task(all...);
  }

  template <class... All>
  task<response> call_in_task(All&... all) {
    co_return std::invoke(function_, all...);
  }

  F function_;
  std::tuple<Args...> args_;
};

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
      : function_(erased::make(std::forward<F>(function), std::forward<Args>(args)...)) {}

  /// The constructor, for a function that takes a handler from its caller. A wrong signature gives
  /// one sentence and no list of candidates.
  template <class F, class... Args>
  [[nodiscard]] static handler from(F&& function, Args&&... args) {
    static_assert(request_handler<F, Args...>,
                  "A handler must take an http::request& and then the arguments given with it, and "
                  "give a rondo::task<http::response> or an http::response.");
    if constexpr (request_handler<F, Args...>)
      return handler(std::forward<F>(function), std::forward<Args>(args)...);
    else
      return {};
  }

  task<response> operator()(request& asked) const { return function_->call(asked); }

  /// The server calls this instead for a request that it refuses itself. It is passed on to a
  /// function object that has such a member.
  void on_refusal(request& asked) const { function_->on_refusal(asked); }

 private:
  using erased = internal::request_function<>;

  handler() noexcept = default;

  std::shared_ptr<erased> function_;
};

}  // namespace rondo::http
