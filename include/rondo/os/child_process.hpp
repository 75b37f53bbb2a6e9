#pragma once

#include <sys/types.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <rondo/core/owned_state.hpp>
#include <rondo/io/pipe.hpp>
#include <rondo/os/exit_status.hpp>
#include <rondo/os/process_state.hpp>
#include <utility>

namespace rondo {

/// A process that a `command` started. Unless it has been waited for or detached, destroying this
/// kills it, with its process group if it leads one, and has it reaped.
class child_process : public detail::ref_control<child_process> {
 public:
  child_process() noexcept = default;

  [[nodiscard]] pid_t pid() const { return state_.unclaimed().pid; }

  /// Gives the `exit_status`, any number of times. Its pipes may stay open for longer. Cancelling
  /// leaves the child running.
  detail::process_wait wait() { return detail::process_wait(*state_); }

  /// The status if the child has ended.
  [[nodiscard]] std::optional<exit_status> try_wait() {
    const int result = state_->reap();
    if (result < 0 && result != -EAGAIN) detail::throw_errno(-result, "wait for " + state_->name());
    return state_->status;
  }

  /// Sends a signal. False if the child has been waited for, and so is gone.
  bool kill(int signal = SIGTERM) { return delivered(state_->send(signal), signal); }

  /// Sends a signal to the group of a child that was started with `process_group` or `session`.
  /// False if nobody is left in it; before Linux 6.9, also once the child has been waited for.
  bool kill_group(int signal = SIGTERM) {
    if (!state_->leads_group)
      throw usage_error("rondo: kill_group needs a command with process_group or session");
    return delivered(state_->send_to_group(signal), signal);
  }

  /// Lets the child run on and empties this handle, but for its pipes. The loop does not stay for
  /// the child, which is reaped whenever it ends.
  void detach() {
    state_->detached = true;
    state_ = {};
  }

  /// Whether waiting for it keeps the loop alive.
  [[nodiscard]] bool has_ref() const { return state_.unclaimed().has_ref(); }

  /// This process's ends of the child's stdin, stdout and stderr, where `redirect::pipe()` was
  /// asked for.
  pipe_stream input;
  pipe_stream output;
  pipe_stream errors;

 private:
  friend class command;
  friend ref_control;

  void set_ref(bool ref) { state_->set_ref(ref); }

  [[nodiscard]] bool delivered(int result, int signal) const {
    if (result < 0 && result != -ESRCH)
      detail::throw_errno(-result, "send " + signal_name(signal) + " to " + state_->name());
    return result == 0;
  }

  detail::owned_state<detail::process_state> state_;
};

}  // namespace rondo
