#pragma once

#include <cstddef>
#include <functional>
#include <rondo/http/escape.hpp>
#include <rondo/http/path_pattern.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace rondo::http::internal {

/// Finds the patterns that a path may fit, in time that depends on the path and not on how many
/// patterns there are. It is a trie of their segments.
class route_tree {
 public:
  /// `pattern` has passed `check_pattern`.
  void add(std::string_view pattern, std::size_t route) {
    std::size_t at = 0;
    while (skip(pattern, "/")) {
      const std::string_view segment = take_segment(pattern);
      if (!segment.starts_with(':') && segment.find('*') != npos)
        return nodes_[at].wildcards.push_back(route);
      std::size_t& child = segment.starts_with(':') ? nodes_[at].parameter
                                                    : nodes_[at].literals[std::string(segment)];
      if (child == none) child = nodes_.size();
      at = child;
      if (at == nodes_.size()) nodes_.emplace_back();
    }
    nodes_[at].ends.push_back(route);
  }

  /// Calls `found(route, is_certain)` for each. A pattern with `*` is not certain to fit, since its
  /// last segment may begin with text.
  void visit(std::string_view path, auto&& found, std::size_t at = 0) const {
    const node& here = nodes_[at];
    if (path.empty())
      for (const std::size_t route : here.ends) found(route, true);
    if (!skip(path, "/")) return;
    const std::string_view segment = take_segment(path);
    const std::size_t literal = here.literal(segment);
    if (literal != none) visit(path, found, literal);
    if (here.parameter != none && !segment.empty()) visit(path, found, here.parameter);
    for (const std::size_t route : here.wildcards) found(route, false);
  }

 private:
  /// The root, which is nobody's child.
  static constexpr std::size_t none = 0;

  struct text_hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  struct node {
    [[nodiscard]] std::size_t literal(std::string_view segment) const {
      if (literals.empty()) return none;
      const auto found = segment.find('%') == npos ? literals.find(segment)
                                                   : literals.find(percent_decode(segment));
      return found == literals.end() ? none : found->second;
    }

    std::unordered_map<std::string, std::size_t, text_hash, std::equal_to<>> literals;
    std::size_t parameter = none;
    /// The routes whose patterns end here, and those that have one more segment, with `*`.
    std::vector<std::size_t> ends;
    std::vector<std::size_t> wildcards;
  };

  std::vector<node> nodes_{1};
};

}  // namespace rondo::http::internal
