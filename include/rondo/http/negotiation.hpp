#pragma once

#include <optional>
#include <rondo/http/headers.hpp>
#include <rondo/http/syntax.hpp>
#include <string_view>

namespace rondo::http {
namespace internal {

/// The `q` among the parameters of a list's member, in thousandths (RFC 9110 12.4.2).
inline int weight_in(std::string_view parameters) noexcept {
  while (!parameters.empty()) {
    std::string_view value = take_until(parameters, ';');
    if (!same_name(trim(take_until(value, '=')), "q")) continue;
    value = trim(value);
    if (take_until(value, '.') == "1") return 1000;
    int weight = 0;
    int scale = 100;
    for (const char digit : digits.take(value).substr(0, 3)) {
      weight += (digit - '0') * scale;
      scale /= 10;
    }
    return weight;
  }
  return 1000;
}

inline std::optional<int> weight_of_coding(headers_view request, std::string_view coding) {
  for (std::string_view member : request.get_list("Accept-Encoding")) {
    const std::string_view name = trim(take_until(member, ';'));
    if (same_name(name, coding) || (coding == "gzip" && same_name(name, "x-gzip")))
      return weight_in(member);
  }
  return std::nullopt;
}

}  // namespace internal

/// How much a request's Accept-Encoding wants a content coding, from 1 to 1000. It is 0 if the
/// client does not take it, or would rather have none.
[[nodiscard]] inline int encoding_weight(headers_view request, std::string_view coding) {
  const int unnamed = internal::weight_of_coding(request, "*").value_or(0);
  const int weight = internal::weight_of_coding(request, coding).value_or(unnamed);
  return weight >= internal::weight_of_coding(request, "identity").value_or(0) ? weight : 0;
}

/// Adds `name` to a response's Vary, unless that covers it already.
inline void add_vary(headers& fields, std::string_view name) {
  if (!fields.has_token("Vary", name) && !fields.has_token("Vary", "*")) fields.add("Vary", name);
}

}  // namespace rondo::http
