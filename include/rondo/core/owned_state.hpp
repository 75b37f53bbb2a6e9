#pragma once

#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/scheduler.hpp>
#include <utility>

namespace rondo::detail {

/// A handle's share of its state. Operations in flight keep the state in memory, but it is closed
/// as soon as the handle goes.
template <class State>
class owned_state {
 public:
  owned_state() noexcept = default;
  explicit owned_state(ref_ptr<State> state) noexcept : state_(std::move(state)) {}
  owned_state(owned_state&&) noexcept = default;
  owned_state& operator=(owned_state other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~owned_state() {
    if (!state_) return;
    state_->verify_thread();
    state_->close();
  }

  explicit operator bool() const noexcept { return static_cast<bool>(state_); }

  /// These throw if the handle is empty or belongs to another thread's loop.
  [[gnu::always_inline]] State& operator*() const { return claimed(state_); }
  [[gnu::always_inline]] State* operator->() const { return &claimed(state_); }

  /// For what does not involve the loop, and so does not tie the handle to it.
  [[nodiscard]] State& unclaimed() const { return present(state_); }

 private:
  ref_ptr<State> state_;
};

/// Makes a handle whose state belongs to this thread's loop from the start, if there is one.
template <class State, class... Args>
[[nodiscard]] owned_state<State> make_owned(Args&&... args) {
  ref_ptr<State> state = make_ref<State>(std::forward<Args>(args)...);
  state->claim();
  return owned_state<State>(std::move(state));
}

}  // namespace rondo::detail
