#pragma once

#include <cstddef>
#include <memory>
#include <rondo/http/connection_info.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/request_values.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http {

/// A request without its body, in little more memory than the text of its head.
class saved_request {
 public:
  /// Copies the head, and takes the values away from `asked`.
  explicit saved_request(request& asked) : route_(asked.route_), route_start_(asked.route_start_) {
    const std::string_view fields = asked.headers().text();
    head_.reserve(asked.method().size() + asked.target().size() + fields.size() + 2);
    head_.append(asked.method()).append(" ").append(asked.target()).append(" ").append(fields);
    values_ = std::move(asked.values_);
  }

  /// Makes the request on the first call. `connection` must outlive this.
  [[nodiscard]] request& restore(connection_info& connection) {
    if (restored_) return *restored_;
    std::string_view rest = head_;
    const std::string_view method = internal::take_until(rest, ' ');
    const std::string_view target = internal::take_until(rest, ' ');
    auto parts = std::make_unique<request::owned_parts>(method, target, headers(headers_view(rest)),
                                                        std::string());
    restored_.reset(new request(std::move(parts),
                                &connection));  // NOLINT(modernize-make-unique): it is private.
    restored_->route_ = route_;
    restored_->route_start_ = route_start_;
    restored_->values_ = std::move(values_);
    std::string().swap(head_);
    return *restored_;
  }

 private:
  std::string head_;
  std::string_view route_;
  std::size_t route_start_;
  internal::request_values values_;
  std::unique_ptr<request> restored_;
};

}  // namespace rondo::http
