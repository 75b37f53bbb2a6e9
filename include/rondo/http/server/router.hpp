#pragma once

#include <cstddef>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/path_pattern.hpp>
#include <rondo/http/server/handler.hpp>
#include <rondo/http/server/route_tree.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo::http {

/// A handler that passes each request to the first route that fits. In a pattern, a segment
/// `:name` stands for any one segment, and a final `*name` for all the rest. A path that fits only
/// routes of other methods gets 405, and one that fits none 404. Add routes before serving.
class router {
 public:
  template <class F, class... Args>
    requires request_handler<F, Args...>
  router& add(std::string_view method, std::string_view pattern, F&& function, Args&&... args) {
    if (!internal::is_token(method))
      throw usage_error("rondo: " + internal::quote(method) + " is not a method");
    internal::check_pattern(pattern);
    routes_.push_back({std::string(method), std::string(pattern),
                       handler(std::forward<F>(function), std::forward<Args>(args)...)});
    tree_.add(pattern, routes_.size() - 1);
    return *this;
  }

  /// It answers HEAD too.
  template <class F, class... Args>
    requires request_handler<F, Args...>
  router& get(std::string_view pattern, F&& function, Args&&... args) {
    return add("GET", pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
    requires request_handler<F, Args...>
  router& post(std::string_view pattern, F&& function, Args&&... args) {
    return add("POST", pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
    requires request_handler<F, Args...>
  router& put(std::string_view pattern, F&& function, Args&&... args) {
    return add("PUT", pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
    requires request_handler<F, Args...>
  router& patch(std::string_view pattern, F&& function, Args&&... args) {
    return add("PATCH", pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  template <class F, class... Args>
    requires request_handler<F, Args...>
  router& del(std::string_view pattern, F&& function, Args&&... args) {
    return add("DELETE", pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  /// For every method.
  template <class F, class... Args>
    requires request_handler<F, Args...>
  router& any(std::string_view pattern, F&& function, Args&&... args) {
    return add(every_method, pattern, std::forward<F>(function), std::forward<Args>(args)...);
  }

  /// Takes the place of the 404. It also gets CONNECT, which has no path.
  template <class F, class... Args>
    requires request_handler<F, Args...>
  router& otherwise(F&& function, Args&&... args) {
    fallback_.emplace(std::forward<F>(function), std::forward<Args>(args)...);
    return *this;
  }

  task<response> operator()(request& asked) const {
    std::size_t first = routes_.size();
    const auto consider = [&](std::size_t index, bool is_certain) {
      if (index < first && routes_[index].takes(asked.method()) &&
          (is_certain || routes_[index].fits(asked.path())))
        first = index;
    };
    if (!routes_.empty()) tree_.visit(asked.path(), consider);
    if (first == routes_.size()) return decline(asked);
    asked.set_route(routes_[first].pattern);
    return routes_[first].answer(asked);
  }

 private:
  static constexpr std::string_view every_method = "*";

  struct route {
    [[nodiscard]] bool takes(std::string_view asked) const noexcept {
      return method == asked || method == every_method || (asked == "HEAD" && method == "GET");
    }
    [[nodiscard]] bool fits(std::string_view path) const {
      return internal::match_path(pattern, path, [](std::string_view, std::string_view) {});
    }

    std::string method;
    std::string pattern;
    handler answer;
  };

  [[nodiscard]] std::string methods_for(std::string_view path) const {
    std::set<std::string_view> methods;
    const auto consider = [&](std::size_t index, bool is_certain) {
      if (is_certain || routes_[index].fits(path)) methods.insert(routes_[index].method);
    };
    if (!routes_.empty()) tree_.visit(path, consider);
    if (methods.contains("GET")) methods.insert("HEAD");
    std::string list;
    for (const std::string_view each : methods) list.append(list.empty() ? "" : ", ").append(each);
    return list;
  }

  task<response> decline(request& asked) const {
    const std::string allowed = methods_for(asked.path());
    if (!allowed.empty()) co_return response::standard(405).with("Allow", allowed);
    if (fallback_) co_return co_await (*fallback_)(asked);
    if (asked.path() == "*") co_return response(200);
    co_return response::standard(asked.method() == "CONNECT" ? 501 : 404);
  }

  std::vector<route> routes_;
  internal::route_tree tree_;
  std::optional<handler> fallback_;
};

}  // namespace rondo::http
