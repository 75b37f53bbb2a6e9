#pragma once

#include <rondo/core/operation.hpp>
#include <string>

namespace rondo::detail {

/// Wakes the tasks that wait for its owner's state to change. Unlike `condition` it allocates
/// nothing, so a wait must be awaited on the spot. Destroying it ends them with `errc::closed`.
class notifier {
 public:
  class [[nodiscard]] wait_operation final : public operation {
   public:
    /// With no `queue` it is over at once.
    wait_operation(wait_queue<>* queue, const char* what, bool is_cancellable) noexcept
        : queue_(queue), what_(what), is_cancellable_(is_cancellable) {
      if (!is_cancellable) start_even_if_cancelled();
    }

    [[nodiscard]] std::string describe() const override { return what_; }

   private:
    bool start() override {
      if (queue_ != nullptr) queue_->push_back(*this);
      return queue_ == nullptr;
    }

    void on_cancel() noexcept override {
      if (is_cancellable_) operation::on_cancel();
    }

    wait_queue<>* queue_;
    const char* what_;
    bool is_cancellable_;
  };

  notifier() noexcept = default;
  notifier(notifier&&) = delete;
  ~notifier() {
    if (!waiters_.empty()) finish_all(waiters_, errc::closed);
  }

  /// `what` is its line in a task dump.
  wait_operation wait(const char* what) noexcept { return {&waiters_, what, true}; }

  /// For a cleanup that is sure to be notified soon, if it `must_wait`. It cannot be cancelled.
  wait_operation wait_in_cleanup(bool must_wait, const char* what) noexcept {
    return {must_wait ? &waiters_ : nullptr, what, false};
  }

  [[nodiscard]] bool has_waiters() const noexcept { return !waiters_.empty(); }

  void notify() noexcept {
    if (!waiters_.empty()) finish_all(waiters_);
  }

 private:
  wait_queue<> waiters_;
};

}  // namespace rondo::detail
