#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <rondo/http/date.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>

// Conditional requests and ranges (RFC 9110 13 and 14), for GET and HEAD.

namespace rondo::http::internal {

/// What tells one version of a resource from another.
struct validators {
  /// Strong, with its quotes.
  std::string tag;
  std::chrono::sys_seconds modified;
  /// Whether `modified` would differ after any change.
  bool date_is_telling = true;

  /// An earlier or a later date may be that of another version, as after a release is rolled back.
  [[nodiscard]] bool is_dated(std::optional<std::chrono::sys_seconds> date) const noexcept {
    return date_is_telling && date == modified;
  }
};

/// Whether the fields of that name list `tag`, or its weak form if that is allowed.
inline bool lists_tag(headers_view fields, std::string_view name, std::string_view tag,
                      bool weak_counts) {
  static constexpr char_set separators = blanks.with(",");
  for (std::string_view list : fields.get_all(name)) {
    if (list == "*") return true;
    for (separators.take(list); !list.empty(); separators.take(list)) {
      const bool weak = skip(list, "W/");
      if (list.starts_with(tag) && (weak_counts || !weak)) return true;
      if (!skip(list, "\"")) break;
      take_until(list, '"');
    }
  }
  return false;
}

inline std::optional<std::chrono::sys_seconds> date_in(headers_view fields, std::string_view name) {
  const auto values = fields.get_all(name);
  return values.size() == 1 ? parse_date(values.front()) : std::nullopt;
}

/// Most requests have neither, and one pass tells that.
inline bool has_condition_or_range(headers_view fields) noexcept {
  for (const field each : fields)
    if (same_name(each.name.substr(0, 3), "If-") || is_named(each.name, "range")) return true;
  return false;
}

/// 200 to go on, or else 304 or 412.
inline int check_preconditions(headers_view fields, const validators& current) {
  if (fields.contains("If-Match")) {
    if (!lists_tag(fields, "If-Match", current.tag, false)) return 412;
  } else if (const auto limit = date_in(fields, "If-Unmodified-Since")) {
    if (current.modified > *limit) return 412;
  }
  if (fields.contains("If-None-Match"))
    return lists_tag(fields, "If-None-Match", current.tag, true) ? 304 : 200;
  return current.is_dated(date_in(fields, "If-Modified-Since")) ? 304 : 200;
}

struct byte_range {
  std::uint64_t offset;
  /// 0 if none of what was asked for exists.
  std::uint64_t count;
};

/// A position that is too large to hold lies past the end of any file.
inline std::optional<std::uint64_t> to_position(std::string_view text) noexcept {
  if (text.empty() || !digits.covers(text)) return std::nullopt;
  return to_count(text).value_or(INT64_MAX);
}

/// Nothing if the whole is to be sent: that is also the answer to a malformed Range, and to one
/// with several parts, which could make a response many times the size of the file.
inline std::optional<byte_range> choose_range(headers_view fields, const validators& current,
                                              std::uint64_t size) {
  std::string_view list = fields.get("Range").value_or("");
  if (!same_name(take_until(list, '='), "bytes") || size == 0) return std::nullopt;
  const auto version = fields.get("If-Range");
  if (version && *version != current.tag && !current.is_dated(parse_date(*version)))
    return std::nullopt;
  std::string_view spec = take_member(list);
  if (!take_member(list).empty() || spec.find('-') == npos) return std::nullopt;
  const std::string_view first_text = take_until(spec, '-');
  const std::optional<std::uint64_t> first = to_position(first_text);
  const std::optional<std::uint64_t> last = to_position(spec);
  if (first_text.empty() && last)
    return byte_range{size - std::min(*last, size), std::min(*last, size)};
  if (!first || (!spec.empty() && (!last || *last < *first))) return std::nullopt;
  if (*first >= size) return byte_range{0, 0};
  return byte_range{*first, std::min(last.value_or(size), size - 1) - *first + 1};
}

}  // namespace rondo::http::internal
