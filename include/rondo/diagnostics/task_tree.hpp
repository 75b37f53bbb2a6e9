#pragma once

#include <concepts>
#include <cstddef>
#include <rondo/core/operation.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/core/task_stack.hpp>
#include <utility>
#include <vector>

namespace rondo::detail {

struct tree_node {
  const operation* waiting;
  std::size_t depth;
  /// As from `list_inner`: null for an operation that contains no other.
  const char* label = nullptr;
  /// Set if it is a task.
  const task_stack* task = nullptr;
};

/// Visits every task and every operation that waits, oldest task first, parents before children.
/// It uses no recursion, since the tree may be as deep as memory allows.
inline void walk_tasks(scheduler& owner, std::invocable<const tree_node&> auto visit) {
  std::vector<tree_node> stack;
  for (root_task& root : owner.roots()) stack.push_back({&root.body(), 0});
  std::vector<const operation*> inner;
  while (!stack.empty()) {
    tree_node node = stack.back();
    stack.pop_back();
    node.label = node.waiting->list_inner(inner);
    if (node.label == nullptr)
      inner.clear();
    else if (node.label == task_stack::dump_label)
      node.task = static_cast<const task_stack*>(node.waiting);
    const bool shown = node.label == nullptr || *node.label != '\0';
    if (shown) visit(node);
    for (; !inner.empty(); inner.pop_back())
      if (inner.back()->waiting()) stack.push_back({inner.back(), node.depth + (shown ? 1 : 0)});
  }
}

}  // namespace rondo::detail
