#pragma once

#include <optional>
#include <rondo/core/awaitable.hpp>
#include <rondo/sync/condition.hpp>

namespace rondo::http::internal {

/// A `condition` that costs nothing until somebody waits, which on most exchanges nobody does.
class pulse {
 public:
  [[nodiscard]] awaitable_of<void> auto wait() {
    if (!waiting_) waiting_.emplace();
    return waiting_->wait();
  }

  void notify() {
    if (waiting_) waiting_->notify_all();
  }

 private:
  std::optional<condition> waiting_;
};

}  // namespace rondo::http::internal
