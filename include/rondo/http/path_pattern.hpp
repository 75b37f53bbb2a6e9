#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/http/syntax.hpp>
#include <string_view>

namespace rondo::http::internal {

/// Removes and gives what comes before the next slash.
constexpr std::string_view take_segment(std::string_view& path) noexcept {
  const char* end = path.begin();
  while (end != path.end() && *end != '/') ++end;
  const std::string_view segment(path.begin(), end);
  path.remove_prefix(segment.size());
  return segment;
}

/// Whether `path` fits `pattern`. Calls `found(name, value)` for each parameter on the way.
inline bool match_path(std::string_view pattern, std::string_view path, auto found) {
  bool segment_begins = false;
  while (!pattern.empty()) {
    if (pattern.front() == '*') {
      found(pattern.substr(1), path);
      return true;
    }
    if (segment_begins && skip(pattern, ":")) {
      const std::string_view name = pattern.substr(0, pattern.find('/'));
      const std::string_view value = path.substr(0, path.find('/'));
      if (value.empty()) return false;
      found(name, value);
      pattern.remove_prefix(name.size());
      path.remove_prefix(value.size());
      continue;
    }
    segment_begins = pattern.front() == '/';
    if (path.starts_with(pattern.front()) && path.front() != '%') {
      path.remove_prefix(1);
      pattern.remove_prefix(1);
      continue;
    }
    // An escaped slash is part of a segment, not the end of one.
    if (path.empty() || segment_begins != (path.front() == '/')) return false;
    if (take_decoded(path) != pattern.front()) return false;
    pattern.remove_prefix(1);
  }
  return path.empty();
}

/// What the last parameter called `name` stands for in `path`, which is known to fit `pattern`.
inline std::optional<std::string_view> find_parameter(std::string_view pattern,
                                                      std::string_view path,
                                                      std::string_view name) {
  // The segments ahead of the first parameter can be skipped at once, unless the path has escapes
  // there.
  std::size_t same = std::min(pattern.find(':'), pattern.find('*'));
  same = pattern.substr(0, same).rfind('/');
  if (same != npos && path.starts_with(pattern.substr(0, same + 1))) {
    pattern.remove_prefix(same);
    path.remove_prefix(same);
  }
  std::optional<std::string_view> found;
  while (skip(pattern, "/") && skip(path, "/")) {
    const std::string_view wanted = take_segment(pattern);
    if (pattern.empty() && !wanted.starts_with(':')) {
      match_path(wanted, path, [&](std::string_view each, std::string_view value) {
        if (each == name) found = value;
      });
    } else if (const std::string_view value = take_segment(path);
               wanted.starts_with(':') && wanted.substr(1) == name) {
      found = value;
    }
  }
  return found;
}

inline void check_pattern(std::string_view pattern) {
  const char* fault = nullptr;
  if (!pattern.starts_with('/'))
    fault = " does not begin with /";
  else if (pattern.find('/', pattern.find('*')) != npos)
    fault = " has * before its last segment";
  else if (pattern.ends_with("/:") || pattern.find("/:/") != npos)
    fault = " has a parameter with no name";
  if (fault != nullptr) throw usage_error("rondo: the route " + quote(pattern) + fault);
}

}  // namespace rondo::http::internal
