#pragma once

#include <rondo/core/scheduler.hpp>
#include <utility>

namespace rondo::detail {

/// One `T` for each loop, made when it is first asked for. It ends with the loop.
template <class T>
class [[gnu::visibility("default")]] loop_local final : private loop_bound {
 public:
  static T& get() {
    const scheduler& running = scheduler::current();
    // In a forked child, the one that is there belongs to the parent's loop.
    if (current_ == nullptr || current_->owner() != &running)
      delete std::exchange(current_, new loop_local);
    return current_->value_;
  }

 private:
  loop_local() { claim(); }

  void on_unbind(scheduler& /*former*/) noexcept override {
    delete std::exchange(current_, nullptr);
  }

  static inline constinit thread_local loop_local* current_ = nullptr;

  T value_;
};

}  // namespace rondo::detail
