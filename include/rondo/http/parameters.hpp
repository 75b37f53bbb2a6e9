#pragma once

#include <optional>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>

// Field values of the form `type; name=value; name="value"`, as Content-Type has.

namespace rondo::http::internal {

/// What comes before the parameters, in lower case.
inline std::string bare_value(std::string_view value) {
  return to_lower(trim(take_until(value, ';')));
}

/// Removes a quoted string's text and its closing quote. Browsers send a backslash as it is, and
/// older clients put one before a quote, so it escapes only a quote that cannot be
/// the last.
inline std::string take_quoted_text(std::string_view& text) {
  std::string unquoted;
  while (!text.empty() && !skip(text, "\"")) {
    if (text.starts_with("\\\"")) {
      const std::string_view after = trim(text.substr(2));
      if (!after.empty() && !after.starts_with(';')) text.remove_prefix(1);
    }
    unquoted += text.front();
    text.remove_prefix(1);
  }
  return unquoted;
}

inline std::optional<std::string> parameter_of(std::string_view value, std::string_view wanted) {
  for (take_until(value, ';'); !value.empty(); take_until(value, ';')) {
    blanks.take(value);
    const std::string_view name = token_chars.take(value);
    blanks.take(value);
    if (!skip(value, "=")) continue;
    blanks.take(value);
    std::string text = skip(value, "\"") ? take_quoted_text(value)
                                         : std::string(trim(value.substr(0, value.find(';'))));
    if (same_name(name, wanted)) return text;
  }
  return std::nullopt;
}

}  // namespace rondo::http::internal
