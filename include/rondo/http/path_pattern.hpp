#pragma once

#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/http/syntax.hpp>
#include <string_view>

namespace rondo::http::internal {

/// Whether `path` fits `pattern`. Calls `found(name, value)` for each parameter on the way.
inline bool match_path(std::string_view pattern, std::string_view path, auto found) {
  bool segment_begins = false;
  while (!pattern.empty()) {
    if (skip(pattern, "*")) {
      found(pattern, path);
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
    // An escaped slash is part of a segment, not the end of one.
    if (path.empty() || segment_begins != (path.front() == '/')) return false;
    if (take_decoded(path) != pattern.front()) return false;
    pattern.remove_prefix(1);
  }
  return path.empty();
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
