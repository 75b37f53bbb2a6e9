#pragma once

#include <optional>
#include <rondo/base/clock.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/time/now.hpp>
#include <rondo/time/sleep.hpp>

namespace rondo::http::internal {

/// Connections that may each be idle for the same time. They join in the order that they expire,
/// so one timer serves them all, and a request costs no timer work.
class idle_list final : private lowlevel::waiter {
 public:
  class member : public lowlevel::list_hook<member> {
   protected:
    ~member() = default;

   private:
    friend idle_list;

    /// Called once the member has expired and left the list.
    virtual void on_idle_timeout() noexcept = 0;

    time_point expiry_;
  };

  explicit idle_list(delay limit) noexcept : limit_(limit) {}
  idle_list(idle_list&&) = delete;
  ~idle_list() { stop_timer(); }

  void add(member& idle) noexcept {
    idle.expiry_ = limit_.after(now());
    members_.push_back(idle);
    if (timer_)
      timer_->keep_alive(true);
    else
      start_timer();
  }

  /// The timer is left running, to find nothing due.
  void remove(member& idle) noexcept {
    idle.unlink();
    if (timer_ && members_.empty()) timer_->keep_alive(false);
  }

  /// Gives every member, present and future, `limit` from now on.
  void restart_with(delay limit) noexcept {
    limit_ = limit;
    const time_point expiry = limit.after(now());
    for (member& each : members_) each.expiry_ = expiry;
    stop_timer();
    if (!members_.empty()) start_timer();
  }

 private:
  void start_timer() noexcept {
    static_cast<void>(timer_.emplace(sleep_until(members_.front().expiry_)).begin(*this, false));
  }

  void stop_timer() noexcept {
    if (timer_) timer_->cancel();
    timer_.reset();
  }

  void on_finished(lowlevel::operation& /*timer*/) noexcept override {
    timer_.reset();
    const time_point moment = now();
    while (!members_.empty() && members_.front().expiry_ <= moment)
      members_.pop_front()->on_idle_timeout();
    if (!members_.empty()) start_timer();
  }

  delay limit_;
  lowlevel::intrusive_list<member> members_;
  std::optional<decltype(sleep(forever))> timer_;
};

}  // namespace rondo::http::internal
