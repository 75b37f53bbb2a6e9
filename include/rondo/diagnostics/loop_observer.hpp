#pragma once

#include <rondo/core/activity.hpp>
#include <rondo/core/scheduler.hpp>

namespace rondo::detail {

/// Observes this thread's loop from when it is made until either of them ends.
class loop_observer : private observer, private loop_bound {
 public:
  loop_observer(loop_observer&&) = delete;

 protected:
  loop_observer() {
    scheduler::current().add_observer(*this);
    claim();
  }
  ~loop_observer() { verify_thread(); }

  /// Null once the loop has ended. Throws on another thread than the loop's.
  [[nodiscard]] scheduler* observed() const {
    if (owner() != nullptr && owner() != thread_scheduler)
      throw usage_error("rondo: this observer belongs to the loop of another thread");
    return owner();
  }

  /// The loop's clock, which stops when the loop ends.
  [[nodiscard]] time_point loop_time() const noexcept {
    return owner() != nullptr ? owner()->now() : ended_at_;
  }

 private:
  void on_unbind(scheduler& former) noexcept final { ended_at_ = former.now(); }

  time_point ended_at_;
};

}  // namespace rondo::detail
