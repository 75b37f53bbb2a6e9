#pragma once

#include <rondo/core/owned_state.hpp>
#include <rondo/sync/semaphore.hpp>

namespace rondo {

/// Lets one task of a loop at a time hold something across awaits, first come, first served.
/// It is not recursive. Destroying it fails its waiters with `errc::closed`.
class mutex {
 public:
  /// Gives a `permit`, which unlocks when it is destroyed. Cancelling leaves the mutex as it was.
  detail::acquire_operation lock() { return {*pool_, 1, "lock a mutex"}; }

  /// Empty if the mutex is locked.
  permit try_lock() {
    if (!pool_->try_take(1)) return {};
    return {*pool_, 1};
  }

  [[nodiscard]] bool is_locked() const { return pool_->available() == 0; }

 private:
  detail::owned_state<detail::permit_pool> pool_ = detail::make_owned<detail::permit_pool>(1U);
};

}  // namespace rondo
