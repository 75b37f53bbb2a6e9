#pragma once

#include <cstdint>
#include <rondo/base/clock.hpp>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/owned_state.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/core/timer_queue.hpp>
#include <rondo/core/yield.hpp>
#include <string>
#include <utility>

namespace rondo {

/// When an interval's next period starts.
enum class schedule : std::uint8_t {
  /// When it fires, as in Node, so lateness adds up.
  node,
  /// When it was due, so firings keep to whole periods. Those missed are skipped.
  drift_free,
};

namespace detail {

class timer_state final : public ref_counted, public loop_bound, private timer_entry {
 public:
  enum class repeat : std::uint8_t { never, from_now, from_due };

  timer_state(delay period, repeat mode) : period_(period), repeat_(mode) { refresh(); }

  [[nodiscard]] bool is_cancelled() const noexcept { return cancelled_; }
  [[nodiscard]] bool has_ref() const noexcept { return ref_; }

  void refresh() {
    scheduler& host = scheduler::current();
    claim();
    if (cancelled_) return;
    fired_ = false;
    const bool was_armed = armed();
    host.timers().arm(*this, period_.after(host.now()));
    if (!was_armed) update_waiters();
  }

  void refresh(delay period) {
    period_ = period;
    refresh();
  }

  void close() noexcept {
    cancelled_ = true;
    disarm();
    finish_all(firing_);
    finish_all(waiters_);
  }

  void set_ref(bool ref) noexcept {
    ref_ = ref;
    update_waiters();
  }

  /// True if there is no need to wait.
  bool wait(operation& waiting) noexcept {
    if (cancelled_ || std::exchange(fired_, false)) return true;
    waiters_.push_back(waiting);
    waiting.keep_alive(ref_ && armed());
    return false;
  }

 private:
  void update_waiters() noexcept {
    for (operation& waiting : waiters_) waiting.keep_alive(ref_ && armed());
  }

  [[nodiscard]] time_point next_due(time_point now) const noexcept {
    if (repeat_ == repeat::from_now) return period_.after(now);
    return period_.after(now - (now - due()) % period_.length());
  }

  void on_due() noexcept override {
    const ref_ptr<timer_state> alive(this);
    if (repeat_ != repeat::never) owner()->timers().arm(*this, next_due(owner()->now()));
    fired_ = waiters_.empty();
    firing_.splice_back(waiters_);
    while (operation* const next = firing_.pop_front()) next->finish_now();
  }

  void on_unbind(scheduler& /*former*/) noexcept override { disarm(); }
  [[nodiscard]] bool needs_own_loop() const noexcept override { return true; }

  delay period_;
  repeat repeat_;
  bool ref_ = true;
  bool fired_ = false;
  bool cancelled_ = false;
  wait_queue<> waiters_;
  /// The waiters that this firing has yet to resume.
  wait_queue<> firing_;
};

class timer_wait final : public operation {
 public:
  explicit timer_wait(timer_state& awaited) noexcept : timer_(&awaited) {}

  [[nodiscard]] std::string describe() const override {
    return timer_->has_ref() ? "wait for a timer" : "wait for an unref'd timer";
  }
  [[nodiscard]] bool value() const noexcept { return !timer_->is_cancelled(); }

 private:
  bool start() override { return timer_->wait(*this); }

  ref_ptr<timer_state> timer_;
};

/// What `timer` and `interval` share. Awaiting one gives true when it fires, and false once it is
/// cancelled or destroyed. A firing that nobody awaited is kept, once.
template <class Self>
class timer_handle : public ref_control<Self, timer_handle<Self>> {
 public:
  /// Starts the period again from now, also after a firing, and drops a kept firing.
  void refresh() { state_->refresh(); }
  /// The same, with a new period.
  void refresh(delay period) { state_->refresh(period); }

  /// Stops it for good, even if it is already due.
  void cancel() { state_->close(); }

  /// Cancels it. Awaiting the result resumes in the close phase.
  phase_wait close() {
    cancel();
    return phase_wait(phase::close);
  }

  /// Whether awaiting it keeps the loop alive. Unawaited, it never does.
  [[nodiscard]] bool has_ref() const { return state_->has_ref(); }

 private:
  friend Self;
  friend ref_control<Self, timer_handle>;

  void set_ref(bool ref) { state_->set_ref(ref); }

  timer_handle(delay period, timer_state::repeat mode)
      : state_(make_owned<timer_state>(period, mode)) {}

  friend timer_wait operation_for(const timer_handle& self) { return timer_wait(*self.state_); }

  owned_state<timer_state> state_;
};

}  // namespace detail

/// Fires once, `length` after it was made or last refreshed.
class timer : public detail::timer_handle<timer> {
 public:
  explicit timer(delay length) : timer_handle(length, detail::timer_state::repeat::never) {}
};

/// Fires once a period, and at most once in a timers phase.
class interval : public detail::timer_handle<interval> {
  using repeat = detail::timer_state::repeat;

 public:
  explicit interval(delay period, schedule kind = schedule::node)
      : timer_handle(period, kind == schedule::node ? repeat::from_now : repeat::from_due) {}
};

}  // namespace rondo
