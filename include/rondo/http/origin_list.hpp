#pragma once

#include <algorithm>
#include <rondo/base/error.hpp>
#include <rondo/http/syntax.hpp>
#include <rondo/http/url.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::http {

/// The origins that a server allows (RFC 6454).
class origin_list {
 public:
  /// `list` is such as `https://a.example, http://localhost:3000`, or `*` for all. Letter case, a
  /// final slash and a scheme's usual port do not matter. What is no origin throws `usage_error`.
  explicit origin_list(std::string_view list) {
    for (auto each = internal::take_member(list); !each.empty(); each = internal::take_member(list))
      origins_.push_back(normalize(each));
  }

  [[nodiscard]] bool allows_all() const noexcept { return names("*"); }

  /// `origin` is the value of a request's Origin.
  [[nodiscard]] bool allows(std::string_view origin) const noexcept {
    return allows_all() || names(origin);
  }

 private:
  [[nodiscard]] bool names(std::string_view origin) const noexcept {
    return std::any_of(origins_.begin(), origins_.end(), [origin](const std::string& each) {
      return internal::same_name(each, origin);
    });
  }

  static std::string normalize(std::string_view given) {
    if (given == "*" || given == "null") return std::string(given);
    std::string origin =
        internal::to_lower(given.substr(0, given.size() - (given.ends_with('/') ? 1 : 0)));
    const std::size_t host = origin.find("://");
    if (host == internal::npos || origin.find_first_of("/?#* \t", host + 3) != internal::npos)
      throw usage_error("rondo: " + internal::quote(given) +
                        " is not an origin, such as https://example.org");
    return origin.starts_with("http:") || origin.starts_with("https:") ? url(origin).origin()
                                                                       : origin;
  }

  std::vector<std::string> origins_;
};

}  // namespace rondo::http
