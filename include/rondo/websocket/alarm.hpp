#pragma once

#include <optional>
#include <rondo/base/clock.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/time/sleep.hpp>

namespace rondo::websocket::internal {

/// One timer for deadlines that are put off far more often than they are reached. It is moved only
/// to make it earlier, so its owner may find nothing due, and then sets it again.
class alarm {
 public:
  /// Has `owner` notified at `due`, or sooner.
  void set(time_point due, lowlevel::waiter& owner) noexcept {
    if (timer_ && due_ <= due) return;
    stop();
    due_ = due;
    static_cast<void>(timer_.emplace(sleep_until(due)).begin(owner, false));
  }

  /// Call this too once it has gone off.
  void stop() noexcept {
    if (timer_) timer_->cancel();
    timer_.reset();
  }

  [[nodiscard]] bool is(const lowlevel::operation& finished) const noexcept {
    return timer_ && &finished == &*timer_;
  }

 private:
  std::optional<decltype(sleep(forever))> timer_;
  time_point due_;
};

}  // namespace rondo::websocket::internal
