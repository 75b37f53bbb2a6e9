#pragma once

#include <rondo/core/awaitable.hpp>
#include <rondo/core/task.hpp>
#include <string>
#include <utility>

namespace rondo::detail {

/// A task that timeouts and task dumps call `what`, such as `run make`.
template <result_value T = void>
class [[nodiscard]] named_task final : public wrapper<task_operation<T>> {
 public:
  named_task(std::string what, task<T> body)
      : wrapper<task_operation<T>>(task_operation<T>(std::move(body))), what_(std::move(what)) {}

  [[nodiscard]] std::string describe() const override { return what_; }

 private:
  std::string what_;
};

}  // namespace rondo::detail
