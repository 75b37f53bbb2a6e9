#pragma once

#include <concepts>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/owned_state.hpp>
#include <rondo/core/task.hpp>
#include <rondo/sync/semaphore.hpp>
#include <string>
#include <utility>

namespace rondo {

/// Lets tasks of one loop wait to be notified, first come, first served, and never spuriously.
/// Destroying it fails its waiters with `errc::closed`.
class condition {
  class wait_operation;

  struct state final : detail::ref_counted, detail::loop_bound {
    void close() noexcept;

    detail::wait_queue<wait_operation> waiting;
    bool closed = false;
  };

  /// Waits first in the condition's queue, then in the mutex's.
  class [[nodiscard]] wait_operation final : public detail::permit_request {
   public:
    wait_operation(state& awaited, permit* lock) noexcept
        : permit_request(lock != nullptr ? lock->count_ : 0), state_(&awaited), lock_(lock) {}

    [[nodiscard]] std::string describe() const override { return "wait for a condition"; }

    void relock() noexcept {
      relocking_ = true;
      unlink();
      if (!pool_ || pool_->take(*this)) finish();
    }

   private:
    bool start() override {
      if (lock_ != nullptr && !*lock_)
        throw usage_error("rondo: waiting on a condition needs the lock to be held");
      if (state_->closed) return fail(errc::closed);
      state_->waiting.push_back(*this);
      if (lock_ != nullptr) {
        pool_ = lock_->pool_;
        lock_->release();
      }
      return false;
    }

    void on_granted() noexcept override { *lock_ = detail::access::make<permit>(*pool_, wanted()); }

    void on_cancel() noexcept override {
      if (loop().shields_broken()) {
        operation::on_cancel();
      } else if (!relocking_) {
        set_cancelled();
        relock();
      }
    }

    detail::ref_ptr<state> state_;
    permit* lock_;
    detail::ref_ptr<detail::permit_pool> pool_;
    bool relocking_ = false;
  };

 public:
  /// Waits for a notification. A waiter that is cancelled uses none up.
  wait_operation wait() { return {*state_, nullptr}; }

  /// Releases `lock` while it waits, and has it again when it ends, even by cancellation.
  wait_operation wait(permit& lock) { return {*state_, &lock}; }

  /// These wait until `ready()` is true.
  template <std::predicate Predicate>
  task<> wait(Predicate&& ready) {
    refuse_temporary_closure<Predicate>();
    return wait_until(detail::ref_ptr(&*state_), nullptr, std::forward<Predicate>(ready));
  }

  template <std::predicate Predicate>
  task<> wait(permit& lock, Predicate&& ready) {
    refuse_temporary_closure<Predicate>();
    return wait_until(detail::ref_ptr(&*state_), &lock, std::forward<Predicate>(ready));
  }

  void notify_one() {
    if (wait_operation* const first = state_->waiting.pop_front()) first->relock();
  }
  void notify_all() {
    while (!state_->waiting.empty()) notify_one();
  }

 private:
  // What the predicate looks at is likely to be destroyed with the condition, so it is not asked
  // then.
  template <std::predicate Predicate>
  static task<> wait_until(detail::ref_ptr<state> self, permit* lock, Predicate ready) {
    for (bool done = !self->closed && ready(); !done; done = !self->closed && ready())
      co_await wait_operation(*self, lock);
  }

  detail::owned_state<state> state_ = detail::make_owned<state>();
};

inline void condition::state::close() noexcept {
  closed = true;
  while (wait_operation* const next = waiting.pop_front()) {
    next->set_error(errc::closed);
    next->relock();
  }
}

}  // namespace rondo
