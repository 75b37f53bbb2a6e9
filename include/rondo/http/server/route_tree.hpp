#pragma once

#include <algorithm>
#include <cstddef>
#include <rondo/http/escape.hpp>
#include <rondo/http/path_pattern.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::http::internal {

/// Finds the patterns that a path may fit, in time that depends on the path and not on how many
/// patterns there are. It is a trie of their segments, with one hash table for all its literal
/// edges.
class route_tree {
 public:
  /// `pattern` has passed `check_pattern`.
  void add(std::string_view pattern, std::size_t route) {
    std::size_t at = 0;
    while (skip(pattern, "/")) {
      const std::string_view segment = take_segment(pattern);
      if (!segment.starts_with(':') && segment.find('*') != npos)
        return nodes_[at].wildcards.push_back(route);
      at = segment.starts_with(':') ? add_parameter(at) : add_literal(at, segment);
    }
    nodes_[at].ends.push_back(route);
  }

  /// Calls `found(route, is_certain)` for each. A pattern with `*` is not certain to fit, since its
  /// last segment may begin with text.
  void visit(std::string_view path, auto&& found, std::size_t at = 0) const {
    while (skip(path, "/")) {
      const node& here = nodes_[at];
      for (const std::size_t route : here.wildcards) found(route, false);
      const std::string_view segment = take_segment(path);
      const std::size_t literal = here.has_literals ? find_literal(at, segment) : none;
      const std::size_t parameter = segment.empty() ? none : here.parameter;
      if (literal != none && parameter != none) visit(path, found, parameter);
      at = literal != none ? literal : parameter;
      if (at == none) return;
    }
    if (path.empty())
      for (const std::size_t route : nodes_[at].ends) found(route, true);
  }

 private:
  /// The root, which is nobody's child.
  static constexpr std::size_t none = 0;

  struct node {
    /// The edge that leads here, if that is a literal one.
    std::size_t parent = none;
    std::string segment;

    bool has_literals = false;
    std::size_t parameter = none;
    /// The routes whose patterns end here, and those that have one more segment, with `*`.
    std::vector<std::size_t> ends;
    std::vector<std::size_t> wildcards;
  };

  /// Where that edge is in `edges_`, or else the free place for it.
  [[nodiscard]] std::size_t place_of(std::size_t parent, std::string_view segment) const noexcept {
    std::size_t hash = parent;
    for (const char each : segment) hash = hash * 33 + static_cast<unsigned char>(each);
    for (hash = (hash * 0x9e37'79b9) >> 8;; ++hash) {
      const std::size_t place = hash & (edges_.size() - 1);
      const node& child = nodes_[edges_[place]];
      if (edges_[place] == none || (child.parent == parent && child.segment == segment))
        return place;
    }
  }

  [[nodiscard]] std::size_t find_literal(std::size_t parent, std::string_view segment) const {
    if (std::find(segment.begin(), segment.end(), '%') != segment.end())
      return edges_[place_of(parent, percent_decode(segment))];
    return edges_[place_of(parent, segment)];
  }

  std::size_t add_parameter(std::size_t parent) {
    if (nodes_[parent].parameter == none) {
      nodes_.emplace_back();
      nodes_[parent].parameter = nodes_.size() - 1;
    }
    return nodes_[parent].parameter;
  }

  std::size_t add_literal(std::size_t parent, std::string_view segment) {
    if (2 * nodes_.size() >= edges_.size()) rehash();
    std::size_t& child = edges_[place_of(parent, segment)];
    if (child == none) {
      nodes_.emplace_back().segment = segment;
      nodes_.back().parent = parent;
      nodes_[parent].has_literals = true;
      child = nodes_.size() - 1;
    }
    return child;
  }

  void rehash() {
    std::vector<std::size_t> old(std::max<std::size_t>(16, 2 * edges_.size()), none);
    old.swap(edges_);
    for (const std::size_t child : old)
      if (child != none) edges_[place_of(nodes_[child].parent, nodes_[child].segment)] = child;
  }

  std::vector<node> nodes_{1};
  /// Open addressing. Its size is a power of two, and it is at most half full.
  std::vector<std::size_t> edges_;
};

}  // namespace rondo::http::internal
