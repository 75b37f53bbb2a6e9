#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo::http {
namespace internal {

inline void append_escape(std::string& to, char byte) {
  constexpr std::string_view hex = "0123456789ABCDEF";
  const auto value = static_cast<unsigned char>(byte);
  to.append({'%', hex[value / 16], hex[value % 16]});
}

inline std::string escape_all_but(const char_set& plain, std::string_view text) {
  std::string escaped;
  for (const char each : text) {
    if (plain.has(each))
      escaped += each;
    else
      append_escape(escaped, each);
  }
  return escaped;
}

/// Escapes what is neither in `plain` nor an escape already.
inline std::string escape_strays(std::string_view text, const char_set& plain) {
  std::string escaped(take_escaped(text, plain));
  while (!text.empty()) {
    append_escape(escaped, take_decoded(text));
    escaped += take_escaped(text, plain);
  }
  return escaped;
}

inline std::string decode_form_text(std::string_view text) {
  std::string decoded;
  static constexpr char_set plain =
      char_set().with(0, '%' - 1).with('%' + 1, '+' - 1).with('+' + 1, 0xff);
  for (decoded = plain.take(text); !text.empty(); decoded += plain.take(text))
    decoded += skip(text, "+") ? ' ' : take_decoded(text);
  return decoded;
}

}  // namespace internal

/// Makes any text fit to be one segment of a path, or a name or a value in a query.
[[nodiscard]] inline std::string percent_encode(std::string_view text) {
  return internal::escape_all_but(internal::unreserved, text);
}

/// RFC 4648 4, with padding.
[[nodiscard]] inline std::string base64_encode(std::string_view bytes) {
  constexpr std::string_view alphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    std::uint32_t bits = 0;
    for (std::size_t index = 0; index < group.size(); ++index)
      bits |= std::uint32_t{static_cast<unsigned char>(group[index])} << (16 - 8 * index);
    for (std::size_t index = 0; index < 4; ++index)
      text += index <= group.size() ? alphabet[(bits >> (18 - 6 * index)) & 63] : '=';
  }
  return text;
}

/// A Content-Disposition that has a browser save the body under `filename`, which may be any text.
[[nodiscard]] inline std::string attachment(std::string_view filename) {
  return "attachment; filename*=UTF-8''" + percent_encode(filename);
}

/// A `%` that begins no escape stays as it is. The result may hold any byte.
[[nodiscard]] inline std::string percent_decode(std::string_view text) {
  std::string decoded(text.substr(0, text.find('%')));
  text.remove_prefix(decoded.size());
  while (!text.empty()) decoded += internal::take_decoded(text);
  return decoded;
}

/// Makes any text fit to be the content of an HTML element, or of a quoted attribute.
[[nodiscard]] inline std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char each : text) {
    switch (each) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      case '\'': escaped += "&#39;"; break;
      default: escaped += each;
    }
  }
  return escaped;
}

/// The decoded names and values of a query or a form, in order. `+` is a space.
[[nodiscard]] inline std::vector<std::pair<std::string, std::string>> parse_query(
    std::string_view query) {
  std::vector<std::pair<std::string, std::string>> parameters;
  while (!query.empty()) {
    std::string_view pair = internal::take_until(query, '&');
    if (pair.empty()) continue;
    const std::string_view name = internal::take_until(pair, '=');
    parameters.emplace_back(internal::decode_form_text(name), internal::decode_form_text(pair));
  }
  return parameters;
}

/// The first value of that name in a query or a form.
[[nodiscard]] inline std::optional<std::string> find_in_query(std::string_view query,
                                                              std::string_view name) {
  while (!query.empty()) {
    std::string_view pair = internal::take_until(query, '&');
    if (internal::decode_form_text(internal::take_until(pair, '=')) == name)
      return internal::decode_form_text(pair);
  }
  return std::nullopt;
}

}  // namespace rondo::http
