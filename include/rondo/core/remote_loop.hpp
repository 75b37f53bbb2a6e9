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
class posted_call final : public posted_message {
 public:
  template <class... Parts>
  explicit posted_call(Parts&&... parts) : call_(std::in_place, std::forward<Parts>(parts)...) {}

  void deliver() noexcept override {
    const std::unique_ptr<posted_call> owned(this);
    try {
      if constexpr (async_function<F, Args...>)
        spawn([](bound_call<F, Args...>&& own) { return own.make_task(); }, std::move(call_));
      else
        call_.invoke();
    } catch (...) {
      thread_scheduler->fail(std::current_exception());
    }
  }

 private:
  bound_call<F, Args...> call_;
};

}  // namespace detail

/// Reaches a loop from any thread. It may be copied, may outlive the loop, and does not keep it
/// alive.
class remote_loop {
 public:
  /// Has the loop call `function(args...)` in its poll phase, or spawn it if it is a coroutine.
  /// One thread's posts run in order. False if the loop has ended; if true, the call is made.
  template <class F, class... Args>
    requires std::invocable<std::decay_t<F>, std::decay_t<Args>...>
  bool post(F&& function, Args&&... args) const {
    auto call = std::make_unique<detail::posted_call<std::decay_t<F>, std::decay_t<Args>...>>(
        std::forward<F>(function), std::forward<Args>(args)...);
    // Once the call is delivered, this object may be gone before the eventfd is written to.
    const std::shared_ptr<detail::mailbox> mail = mailbox_;
    return mail->post(*call) && call.release() != nullptr;
  }

 private:
  friend class loop;

  explicit remote_loop(std::shared_ptr<detail::mailbox> mail) noexcept
      : mailbox_(std::move(mail)) {}

  std::shared_ptr<detail::mailbox> mailbox_;
};

}  // namespace rondo
