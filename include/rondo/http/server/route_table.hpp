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

namespace rondo::http::internal {

inline constexpr std::string_view every_method = "*";

/// A router's routes: it passes a request to the first that fits, or declines it.
class route_table {
 public:
  void add(std::string_view method, std::string_view pattern, handler answer) {
    if (!is_token(method)) throw usage_error("rondo: " + quote(method) + " is not a method");
    check_pattern(pattern);
    routes_.push_back({std::string(method), std::string(pattern), std::move(answer)});
    tree_.add(pattern, routes_.size() - 1);
  }

  void set_fallback(handler answer) noexcept { fallback_ = std::move(answer); }

  task<response> dispatch(request& asked) const {
    std::size_t first = routes_.size();
    const std::string_view path = asked.path();
    const auto consider = [&](std::size_t index, bool is_certain) {
      if (index < first && routes_[index].takes(asked.method()) &&
          (is_certain || routes_[index].fits(path)))
        first = index;
    };
    if (!routes_.empty()) tree_.visit(path, consider);
    if (first == routes_.size()) return decline(asked);
    asked.set_route(routes_[first].pattern);
    return routes_[first].answer(asked);
  }

 private:
  struct route {
    [[nodiscard]] bool takes(std::string_view asked) const noexcept {
      return method == asked || method == every_method || (asked == "HEAD" && method == "GET");
    }
    [[nodiscard]] bool fits(std::string_view path) const {
      return match_path(pattern, path, [](std::string_view, std::string_view) {});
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
  route_tree tree_;
  std::optional<handler> fallback_;
};

}  // namespace rondo::http::internal
