#pragma once

#include <cerrno>
#include <concepts>
#include <optional>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/promise.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/core/task_stack.hpp>
#include <source_location>
#include <utility>

namespace rondo {

/// A coroutine that yields values and may await between them. It runs only while a consumer
/// awaits `next()`, and is cancelled with that await. Destroying it destroys its locals.
template <std::move_constructible T>
class [[nodiscard]] generator {
  class next_operation;

 public:
  class promise_type : public detail::promise_base {
   public:
    explicit promise_type(std::source_location coroutine = std::source_location::current()) noexcept
        : promise_base(coroutine) {}

    generator get_return_object() noexcept { return generator(*this); }
    void return_void() const noexcept {}

    template <std::convertible_to<T> Value = T>
    detail::return_awaiter yield_value(Value&& value) {
      yielded.emplace(std::forward<Value>(value));
      return {};
    }

    std::optional<T> yielded;
  };

  generator(generator&& other) noexcept = default;
  generator& operator=(generator other) noexcept {
    std::swap(body_, other.body_);
    std::swap(state_, other.state_);
    return *this;
  }
  ~generator() {
    body_.reset_unfinished();
    if (!state_) return;
    state_->verify_thread();
    state_->abandoned = true;
    if (state_->consumer != nullptr) state_->consumer->cancel();
  }

  /// Gives the next value, or nothing at the end, or rethrows what the generator threw.
  /// Once it has been cancelled, this throws `error` (`operation_canceled`): the sequence was cut
  /// short. One await at a time.
  [[nodiscard]] next_operation next() {
    if (body_) {
      state_ = detail::make_ref<state>();
      state_->body = std::move(body_);
    }
    return next_operation(detail::claimed(state_));
  }

 private:
  // Shared with the await, so that a generator destroyed while it runs can unwind first.
  struct state final : detail::ref_counted, detail::loop_bound {
    ~state() override { body.reset_unfinished(); }

    detail::unique_frame<promise_type> body;
    detail::operation* consumer = nullptr;
    bool cut_short = false;
    bool abandoned = false;
  };

  class next_operation final : public detail::task_stack {
   public:
    explicit next_operation(state& shared) noexcept : state_(&shared) {}
    std::optional<T> value() { return std::move(value_); }

   private:
    bool start() override {
      if (state_->consumer != nullptr) throw usage_error("rondo: two tasks await one generator");
      if (state_->abandoned) return fail(errc::closed);
      if (state_->cut_short) return fail(ECANCELED);
      if (!state_->body) return true;
      state_->consumer = this;
      return launch(*state_->body);
    }

    void collect() noexcept override {
      state_->consumer = nullptr;
      promise_type& promise = *state_->body;
      if (!promise.handle.done()) {
        take_yielded(promise);
        return;
      }
      if (promise.exception) adopt_exception(promise);
      state_->cut_short = was_cancelled();
      state_->body = {};
      if (state_->abandoned && was_cancelled()) {
        set_cancelled(false);
        set_error(errc::closed);
      }
    }

    void take_yielded(promise_type& promise) noexcept {
      try {
        value_.emplace(std::move(*promise.yielded));
      } catch (...) {
        set_exception(std::current_exception());
      }
      promise.yielded.reset();
    }

    detail::ref_ptr<state> state_;
    std::optional<T> value_;
  };

  explicit generator(promise_type& promise) noexcept : body_(promise) {}

  // Until the first `next`, so that making a generator cannot fail half-way.
  detail::unique_frame<promise_type> body_;
  detail::ref_ptr<state> state_;
};

}  // namespace rondo
