#pragma once

#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/owned_state.hpp>
#include <string>

namespace rondo {
namespace detail {

struct event_state final : ref_counted, loop_bound {
  void close() noexcept {
    closed = true;
    finish_all(waiting, errc::closed);
  }

  wait_queue<> waiting;
  bool is_set = false;
  bool closed = false;
};

class [[nodiscard]] event_wait final : public operation {
 public:
  explicit event_wait(event_state& awaited) noexcept : event_(&awaited) {}
  [[nodiscard]] std::string describe() const override { return "wait for an event"; }

 private:
  bool start() override {
    if (event_->is_set) return true;
    if (event_->closed) return fail(errc::closed);
    event_->waiting.push_back(*this);
    return false;
  }

  ref_ptr<event_state> event_;
};

}  // namespace detail

/// A flag that tasks of one loop can wait for. Destroying it fails them with `errc::closed`.
class event {
 public:
  /// Wakes all who wait, in order, even if it is reset before they run.
  void set() {
    state_->is_set = true;
    detail::finish_all(state_->waiting);
  }
  void reset() { state_->is_set = false; }
  [[nodiscard]] bool is_set() const { return state_->is_set; }

  /// Goes on once the event is set. Awaiting the event itself is the same.
  detail::event_wait wait() const { return detail::event_wait(*state_); }

 private:
  friend detail::event_wait operation_for(const event& self) { return self.wait(); }

  detail::owned_state<detail::event_state> state_ = detail::make_owned<detail::event_state>();
};

}  // namespace rondo
