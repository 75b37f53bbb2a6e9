#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <rondo/base/mailbox.hpp>
#include <rondo/core/call.hpp>
#include <rondo/core/job.hpp>
#include <rondo/core/scheduler.hpp>
#include <type_traits>
#include <utility>

namespace rondo {
namespace detail {

template <class F, class... Args>
class posted_call final : public letter {
 public:
  template <class... Parts>
  explicit posted_call(Parts&&... parts) : parts_(std::forward<Parts>(parts)...) {}

  void deliver() noexcept override {
    const std::unique_ptr<posted_call> owned(this);
    try {
      std::apply(&call, std::move(parts_));
    } catch (...) {
      thread_scheduler->fail(std::current_exception());
    }
  }

 private:
  static void call(F&& function, Args&&... args) {
    if constexpr (async_function<F, Args...>)
      spawn(std::move(function), std::move(args)...);
    else
      std::apply(std::move(function), std::forward_as_tuple(std::move(args)...));
  }

  std::tuple<F, Args...> parts_;
};

}  // namespace detail

/// Reaches a loop from any thread. It may be copied, may outlive the loop, and does not keep it
/// alive.
class remote_loop {
 public:
  explicit remote_loop(std::shared_ptr<detail::mailbox> inbox) noexcept
      : inbox_(std::move(inbox)) {}

  /// Has the loop call `function(args...)` in its poll phase, or spawn it if it is a coroutine.
  /// One thread's posts run in order. False if the loop has ended; if true, the call is made.
  template <class F, class... Args>
    requires std::invocable<std::decay_t<F>, std::decay_t<Args>...>
  bool post(F&& function, Args&&... args) const {
    auto call = std::make_unique<detail::posted_call<std::decay_t<F>, std::decay_t<Args>...>>(
        std::forward<F>(function), std::forward<Args>(args)...);
    // Once the call is delivered, this object may be gone while the bell is still to be rung.
    const std::shared_ptr<detail::mailbox> inbox = inbox_;
    return inbox->post(*call) && call.release() != nullptr;
  }

 private:
  std::shared_ptr<detail::mailbox> inbox_;
};

}  // namespace rondo
