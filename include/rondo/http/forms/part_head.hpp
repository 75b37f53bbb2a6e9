#pragma once

#include <optional>
#include <rondo/http/escape.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/parameters.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>

// The names in the head of a form's part (RFC 7578 4.2).

namespace rondo::http::internal {

/// Undoes the only three escapes that the HTML standard has senders make.
inline std::string unescape_part_name(std::string_view text) {
  std::string name;
  while (!text.empty()) {
    if (text.starts_with("%22") || text.starts_with("%0D") || text.starts_with("%0A")) {
      name += take_decoded(text);
    } else {
      name += text.front();
      text.remove_prefix(1);
    }
  }
  return name;
}

inline std::optional<std::string> part_parameter(headers_view fields, const std::string& name) {
  const std::string_view disposition = fields.get("Content-Disposition").value_or("");
  // RFC 8187's `UTF-8'language'text`, which some clients send though RFC 7578 forbids it.
  if (const auto extended = parameter_of(disposition, name + '*')) {
    std::string_view text = *extended;
    const bool is_utf8 = same_name(take_until(text, '\''), "UTF-8");
    take_until(text, '\'');
    if (is_utf8) return percent_decode(text);
  }
  const std::optional<std::string> plain = parameter_of(disposition, name);
  if (!plain) return std::nullopt;
  return unescape_part_name(*plain);
}

/// A name that cannot lead out of a folder, or hide its end behind a NUL.
inline std::string harmless_filename(std::string_view sent) {
  std::string name(sent.substr(sent.find_last_of("/\\") + 1));
  for (char& each : name)
    if (!value_chars.has(each)) each = '_';
  return name == "." || name == ".." ? std::string(name.size(), '_') : name;
}

}  // namespace rondo::http::internal
