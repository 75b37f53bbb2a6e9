#pragma once

#include <coroutine>
#include <exception>
#include <rondo/base/block_cache.hpp>
#include <rondo/core/context.hpp>
#include <source_location>

namespace rondo::detail {

class task_stack;

/// One coroutine's place in a chain of awaits.
struct frame : pooled {
  [[noreturn]] void rethrow() const { std::rethrow_exception(exception); }

  // An await sets these two with one 16-byte store. Here it is aligned; across a page boundary it
  // would double the await's cost.
  task_stack* chain = nullptr;
  /// Null for the outermost.
  frame* caller = nullptr;
  std::coroutine_handle<> handle;
  std::exception_ptr exception;
  std::source_location function;
  std::source_location awaiting_at;
};

/// What the loop knows of the code that is running.
struct running_code {
  ref_ptr<context> inherited;
  /// Null outside any task, and once the task has returned.
  frame* innermost = nullptr;
  /// The task's outermost coroutine.
  std::source_location task;
};

}  // namespace rondo::detail
