#pragma once

#include <concepts>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <utility>

namespace rondo::detail {

/// An object's share of the state that its coroutines share too. When the object goes, the state's
/// `waits`, a `wait_scope`, is closed.
template <std::derived_from<ref_counted> State>
class guarded_state {
 public:
  explicit guarded_state(ref_ptr<State> state) noexcept : state_(std::move(state)) {}

  guarded_state(guarded_state&&) noexcept = default;

  guarded_state& operator=(guarded_state other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }

  ~guarded_state() {
    if (state_) state_->waits.close();
  }

  State* operator->() const {
    if (!state_) throw_empty_handle();
    return state_.get();
  }

  [[nodiscard]] ref_ptr<State> share() const noexcept { return state_; }

 private:
  ref_ptr<State> state_;
};

}  // namespace rondo::detail
