#pragma once

#include <atomic>
#include <coroutine>
#include <exception>
#include <memory>
#include <optional>
#include <rondo/base/mailbox.hpp>
#include <rondo/base/result.hpp>
#include <rondo/core/operation.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo::detail {

template <class T>
concept has_member_co_await = requires(T&& value) { std::forward<T>(value).operator co_await(); };
template <class T>
concept has_free_co_await = requires(T&& value) { operator co_await(std::forward<T>(value)); };

/// An awaitable of the language's own protocol, from another library or the program.
template <class T>
concept foreign_awaitable =
    has_member_co_await<T> || has_free_co_await<T> || requires(T& value) { value.await_ready(); };

template <foreign_awaitable T>
decltype(auto) awaiter_of(T&& value) {
  if constexpr (has_member_co_await<T>)
    return std::forward<T>(value).operator co_await();
  else if constexpr (has_free_co_await<T>)
    return operator co_await(std::forward<T>(value));
  else
    return std::forward<T>(value);
}

/// Awaits a foreign awaitable in a coroutine of its own, which any thread may resume. The task
/// then goes on through the loop's mailbox. It cannot be cancelled, and keeps the loop alive.
template <foreign_awaitable Awaitable>
class foreign_operation final : public operation, private posted_message {
  using value_type =
      std::remove_cvref_t<decltype(awaiter_of(std::declval<Awaitable>()).await_resume())>;

 public:
  explicit foreign_operation(Awaitable&& awaitable)
      : awaitable_(std::forward<Awaitable>(awaitable)) {}
  foreign_operation(foreign_operation&& other) noexcept
      : operation(static_cast<operation&&>(other)),
        awaitable_(std::forward<Awaitable>(other.awaitable_)) {}
  ~foreign_operation() = default;

  [[nodiscard]] std::string describe() const override { return "a foreign awaitable"; }
  value_type value() {
    if constexpr (!std::is_void_v<value_type>) return std::move(*value_);
  }

 private:
  struct bridge {
    struct promise_type {
      bridge get_return_object() noexcept { return {}; }
      std::suspend_never initial_suspend() noexcept { return {}; }
      std::suspend_never final_suspend() noexcept { return {}; }
      void return_void() noexcept {}
      void unhandled_exception() noexcept { std::terminate(); }
    };
  };

  bridge await_foreign(std::shared_ptr<mailbox> mail) {
    try {
      auto&& awaiter = awaiter_of(std::forward<Awaitable>(awaitable_));
      if constexpr (std::is_void_v<value_type>)
        co_await awaiter;
      else
        value_.emplace(co_await awaiter);
    } catch (...) {
      thrown_ = std::current_exception();
    }
    if (other_side_done_.exchange(true)) mail->post(*this);
  }

  bool start() override {
    await_foreign(loop().mail());
    keep_alive(true);
    if (!other_side_done_.exchange(true)) return false;
    set_exception(thrown_);
    return true;
  }

  void on_cancel() noexcept override {}

  void deliver() noexcept override {
    set_exception(thrown_);
    finish_now();
  }

  Awaitable awaitable_;
  std::optional<non_void<value_type>> value_;
  std::exception_ptr thrown_;
  std::atomic<bool> other_side_done_ = false;
};

}  // namespace rondo::detail
