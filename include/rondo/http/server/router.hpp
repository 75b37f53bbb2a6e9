#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/server/handler.hpp>
#include <rondo/http/server/route_table.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace rondo::http {

class router;

/// The rest of a router, as a middleware sees it: the later middleware, and then the routes.
class next {
 public:
  task<response> operator()(request& asked) const;

 private:
  friend router;

  next(const router& owner, std::size_t layer) noexcept : router_(&owner), layer_(layer) {}

  const router* router_;
  std::size_t layer_;
};

/// Takes a `request&`, a `next`, and then the `Args` that all requests share.
template <class F, class... Args>
concept middleware = internal::answer<
    std::invoke_result_t<std::decay_t<F>&, request&, const next&, std::decay_t<Args>&...>>;

/// A handler that passes each request through its middleware to the first route that fits. In a
/// pattern, a segment `:name` stands for any one segment, and a final `*name` for all the rest. A
/// path that fits only routes of other methods gets 405, and one that fits none 404. Add everything
/// before serving.
class router {
 public:
  router() = default;
  router(const router& other) : routes_(other.routes_), layers_(other.layers_) { relink(); }
  router(router&& other) noexcept
      : routes_(std::move(other.routes_)), layers_(std::move(other.layers_)) {
    relink();
  }
  router& operator=(router other) noexcept {
    routes_ = std::move(other.routes_);
    layers_ = std::move(other.layers_);
    relink();
    return *this;
  }
  ~router() = default;

  /// Each of these takes a `request_handler` and its arguments.
  template <class F, class... Args>
  router& add(std::string_view method, std::string_view pattern, F&& function, Args&&... args) {
    routes_.add(method, pattern,
                handler::from(std::forward<F>(function), std::forward<Args>(args)...));
    return *this;
  }

  /// It answers HEAD too.
  template <class F, class... Args>
  router& get(std::string_view pattern, F&& function, Args&&... args) {
    return add("GET", pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  router& post(std::string_view pattern, F&& function, Args&&... args) {
    return add("POST", pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  router& put(std::string_view pattern, F&& function, Args&&... args) {
    return add("PUT", pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  router& patch(std::string_view pattern, F&& function, Args&&... args) {
    return add("PATCH", pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
  router& del(std::string_view pattern, F&& function, Args&&... args) {
    return add("DELETE", pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  /// For every method.
  template <class F, class... Args>
  router& any(std::string_view pattern, F&& function, Args&&... args) {
    return add(internal::every_method, pattern, std::forward<F>(function),
               std::forward<Args>(args)...);
  }

  /// Takes the place of the 404. It also gets CONNECT, which has no path.
  template <class F, class... Args>
  router& otherwise(F&& function, Args&&... args) {
    routes_.set_fallback(handler::from(std::forward<F>(function), std::forward<Args>(args)...));
    return *this;
  }

  /// A route for every method, at `prefix` and all under it. The handler's `path` is the rest.
  template <class F, class... Args>
  router& mount(std::string_view prefix, F&& function, Args&&... args) {
    internal::check_pattern(prefix);
    if (prefix.find('*') != internal::npos)
      throw usage_error("rondo: the prefix " + internal::quote(prefix) + " has a *");
    std::string stem(prefix.substr(0, prefix.size() - (prefix.ends_with('/') ? 1 : 0)));
    const handler mounted(run_mounted, stem,
                          handler::from(std::forward<F>(function), std::forward<Args>(args)...));
    if (!stem.empty()) any(stem, mounted);
    return any(stem + "/*", mounted);
  }

  /// Adds a `middleware` inside those that were added before. It sees all of this router's
  /// requests, also those that end in 404 or 405.
  template <class F, class... Args>
  router& use(F&& function, Args&&... args) {
    static_assert(middleware<F, Args...>,
                  "A middleware must take an http::request&, an http::next and then the arguments "
                  "given with it, and give a rondo::task<http::response>.");
    if constexpr (middleware<F, Args...>)
      layers_.push_back(
          {layer_function::make(std::forward<F>(function), std::forward<Args>(args)...),
           next(*this, layers_.size() + 1)});
    return *this;
  }

  task<response> operator()(request& asked) const { return run_from(0, asked); }

  /// See `handler::on_refusal`. It is passed on to the middleware.
  void on_refusal(request& asked) const {
    for (const layer& each : layers_) each.function->on_refusal(asked);
  }

 private:
  friend next;

  using layer_function = internal::request_function<next>;

  struct layer {
    std::shared_ptr<layer_function> function;
    /// Kept here, so that a coroutine may take it by reference.
    next rest;
  };

  task<response> run_from(std::size_t index, request& asked) const {
    if (index == layers_.size()) return routes_.dispatch(asked);
    return layers_[index].function->call(asked, layers_[index].rest);
  }

  static task<response> run_mounted(request& asked, const std::string& prefix,
                                    const handler& inner) {
    const request::mount_scope inside(asked, prefix);
    co_return co_await inner(asked);
  }

  void relink() noexcept {
    for (layer& each : layers_) each.rest.router_ = this;
  }

  internal::route_table routes_;
  std::vector<layer> layers_;
};

inline task<response> next::operator()(request& asked) const {
  return router_->run_from(layer_, asked);
}

}  // namespace rondo::http
