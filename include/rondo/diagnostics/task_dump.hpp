#pragma once

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <rondo/core/activity.hpp>
#include <rondo/core/job.hpp>
#include <rondo/diagnostics/task_tree.hpp>
#include <rondo/os/signal_watcher.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo {
namespace detail {

inline std::string& begin_line(std::string& text, std::size_t depth) {
  // Without a limit, a deep tree's indentation would grow with the square of its depth.
  constexpr std::size_t deepest = 40;
  return text.append(2 * std::min(depth, deepest), ' ');
}

inline void add_chain(std::string& text, const task_stack& task, std::size_t depth) {
  std::vector<const frame*> chain;
  for (const frame* each = task.innermost(); each != nullptr; each = each->caller)
    chain.push_back(each);
  for (auto each = chain.rbegin(); each != chain.rend(); ++each) {
    const bool at_await = task.suspended() || *each != chain.front();
    begin_line(text, depth).append(each == chain.rbegin() ? "task " : "  in ");
    text.append(short_name((*each)->function));
    if (at_await)
      text.append(" at ")
          .append((*each)->awaiting_at.file_name())
          .append(":" + std::to_string((*each)->awaiting_at.line()));
    else
      text.append(" [running or ready]");
    if (each == chain.rbegin() && task.cancel_requested()) text.append(" [cancelled]");
    text += '\n';
  }
}

inline task<> dump_on_each_signal(signal_watcher signals);

}  // namespace detail

/// Every task of this thread's loop as a tree: its chain of awaits, what it waits on, and whether
/// that keeps the loop alive.
[[nodiscard]] inline std::string dump_tasks() {
  std::string text;
  detail::walk_tasks(detail::scheduler::current(), [&text](const detail::tree_node& node) {
    if (node.task != nullptr) {
      detail::add_chain(text, *node.task, node.depth);
      return;
    }
    detail::begin_line(text, node.depth);
    text += node.label != nullptr ? node.label : "waits: " + node.waiting->describe();
    text += node.waiting->keeps_alive() ? " [keeps the loop alive]\n" : "\n";
  });
  return text;
}

/// From now on, logs `dump_tasks()` whenever `signal` arrives. It keeps nothing alive.
/// Cancel the job to stop it.
inline job<> dump_tasks_on_signal(int signal = SIGUSR1) {
  return spawn_background(detail::dump_on_each_signal, signal_watcher(signal).unref());
}

inline task<> detail::dump_on_each_signal(signal_watcher signals) {
  while (true) {
    co_await signals;
    log_report(log_level::info, dump_tasks());
  }
}

}  // namespace rondo
