#pragma once

#include <rondo/base/ref_ptr.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/core/owned_state.hpp>
#include <rondo/core/yield.hpp>
#include <rondo/io/io_state.hpp>
#include <string>
#include <utility>

namespace rondo::detail {

/// Resumes in the close phase, after the handle's operations have ended.
class close_wait final : public phase_wait {
 public:
  explicit close_wait(io_state* closed) noexcept : phase_wait(phase::close), state_(closed) {}

 private:
  bool start() override {
    if (!state_ || !state_->in_use()) return phase_wait::start();
    state_->close_watchers.push_back(*this);
    return false;
  }

  ref_ptr<io_state> state_;
};

/// An `io_state` that goes by a fixed name.
class named_io_state : public io_state {
 public:
  named_io_state(unique_fd descriptor, descriptor_kind how, std::string label) noexcept
      : io_state(std::move(descriptor), how), name_(std::move(label)) {}
  [[nodiscard]] std::string name() const override { return name_; }

 private:
  std::string name_;
};

/// What every handle over a pollable descriptor has. It belongs to the first loop that uses it.
/// Closing or destroying it ends its waiters with `errc::closed`.
template <class Self, std::derived_from<io_state> State = io_state>
class io_handle : public ref_control<Self, io_handle<Self, State>> {
 public:
  /// Closes at once. Awaiting the result, which is optional, resumes in the close phase.
  close_wait close() {
    if (!state_) return close_wait(nullptr);
    state_->close();
    return close_wait(&*state_);
  }

  [[nodiscard]] bool is_open() const { return state_ && state_.unclaimed().is_open(); }

  /// The descriptor, which this handle still owns; -1 once closed.
  [[nodiscard]] int native_handle() const { return state_ ? state_.unclaimed().fd.get() : -1; }

  /// Gives up the descriptor, which stays open and non-blocking. The handle is then closed.
  [[nodiscard]] unique_fd release() { return state_->release(); }

  /// Whether waiting on it keeps the loop alive.
  [[nodiscard]] bool has_ref() const { return state_.unclaimed().has_ref(); }

 protected:
  io_handle() noexcept = default;
  explicit io_handle(ref_ptr<State> state) noexcept : state_(std::move(state)) {}

  [[nodiscard]] State& state() const { return *state_; }
  [[nodiscard]] State& unclaimed_state() const { return state_.unclaimed(); }

 private:
  friend ref_control<Self, io_handle>;

  void set_ref(bool ref) { state_->set_ref(ref); }

  /// For operations that are written outside the handle's class.
  friend State& state_of(const io_handle& self) { return self.state(); }
  friend State* unclaimed_state_or_null(const io_handle& self) {
    return self.state_ ? &self.unclaimed_state() : nullptr;
  }

  owned_state<State> state_;
};

/// Adds `O_NONBLOCK`, which every duplicate of the descriptor then has too.
inline void make_nonblocking(int fd) {
  const int flags = check(::fcntl(fd, F_GETFL), "adopt a descriptor");
  check(::fcntl(fd, F_SETFL, flags | O_NONBLOCK), "adopt a descriptor");
}

}  // namespace rondo::detail
