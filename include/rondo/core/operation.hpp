#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <rondo/base/access.hpp>
#include <rondo/base/error.hpp>
#include <rondo/base/log.hpp>
#include <rondo/core/ref_control.hpp>
#include <rondo/core/scheduler.hpp>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace rondo::detail {

class operation;

[[noreturn, gnu::cold]] inline void throw_awaited_twice() {
  throw usage_error("rondo: an operation was awaited twice");
}

/// Whoever began an operation: a task, or a combinator.
class waiter {
 public:
  /// Called from the loop, never from inside `begin` or `cancel`.
  virtual void on_finished(operation& finished) noexcept = 0;

 protected:
  waiter() noexcept = default;
  waiter(waiter&&) noexcept = default;
  ~waiter() = default;
};

/// The wait that every awaitable is built on. It lives in the awaiting frame, may be moved until
/// it is begun, and is begun once. It ends with a value, a failure, or cancelled without effect.
///
/// A subclass implements `start` and `describe`, hides `value` if it gives one, and calls
/// `finish` or `finish_now` once nothing else refers to it. While it waits, its list hook is free
/// for a queue of waiters.
class operation : public runnable {
 public:
  /// True if it finished at once, in which case `notified` is not called. `already_cancelled`
  /// says that the caller is being cancelled.
  [[nodiscard]] bool begin(waiter& notified, bool already_cancelled) noexcept {
    if (!can_begin() || (already_cancelled && !starts_when_cancelled_))
      return refuse(notified, already_cancelled);
    cancel_requested_ = already_cancelled;
    return begin_checked(notified);
  }

  [[nodiscard]] bool can_begin() const noexcept {
    return stage_ == stage::unused && thread_scheduler != nullptr;
  }

  /// `begin`, for a caller that is not cancelled and has asked `can_begin`. Inlined where the
  /// operation's type is known, it calls `start` directly.
  [[nodiscard, gnu::always_inline]] bool begin_checked(waiter& notified) noexcept {
    stage_ = stage::waiting;
    waiter_ = &notified;
    loop_ = thread_scheduler;
    try {
      if (!start()) return false;
    } catch (...) {
      take_current_exception();
    }
    settle();
    return true;
  }

  /// Asks for an early end. It runs no task, and does nothing unless the operation is waiting.
  void cancel() noexcept {
    if (stage_ != stage::waiting) return;
    // Handing a second request down a tree would make n cancels of n tasks quadratic.
    if (cancel_requested_ && !loop_->shields_broken()) return;
    cancel_requested_ = true;
    // A forked child shares its parent's descriptors, so it must not touch their requests.
    if (!loop_->forked()) on_cancel();
  }

  /// The operation and its subject, such as `connect 127.0.0.1:9`.
  [[nodiscard]] virtual std::string describe() const = 0;

  /// For task dumps. One that contains others adds them to `inner`, and says what it is.
  virtual const char* list_inner(std::vector<const operation*>& /*inner*/) const { return nullptr; }
  [[nodiscard]] virtual bool keeps_alive() const noexcept { return holding_; }

  void require_unused() const {
    if (stage_ != stage::unused) throw_awaited_twice();
  }

  [[nodiscard]] bool waiting() const noexcept { return stage_ == stage::waiting; }
  [[nodiscard]] bool cancel_requested() const noexcept { return cancel_requested_; }
  [[nodiscard]] bool was_cancelled() const noexcept { return (outcome_ & cancelled_bit) != 0; }
  [[nodiscard]] bool failed() const noexcept { return (outcome_ & failed_bit) != 0; }
  [[nodiscard]] bool succeeded() const noexcept { return outcome_ == 0; }

  /// Empty if it did not fail, or has only an exception to show for it.
  [[nodiscard]] std::error_code error_code() const noexcept {
    if (error_ < 0) return static_cast<errc>(-error_);
    return {error_, std::system_category()};
  }

  /// The failure as an exception; null if there is none.
  [[nodiscard]] std::exception_ptr failure() const noexcept {
    if (error_ == 0 || exception_) return exception_;
    try {
      return std::make_exception_ptr(error(error_code(), describe()));
    } catch (...) {
      return std::current_exception();
    }
  }

  [[gnu::always_inline]] void throw_unless_succeeded() const {
    if (!succeeded()) [[unlikely]]
      throw_outcome();
  }

  /// Takes the value of an operation that succeeded.
  void value() const noexcept {}

  /// These set the failure. They do nothing for 0 or null.
  void set_error(int number) noexcept {
    if (number == 0) return;
    error_ = static_cast<std::int16_t>(number);
    outcome_ |= failed_bit;
  }
  void set_error(errc code) noexcept { set_error(-static_cast<int>(code)); }
  void set_exception(std::exception_ptr thrown) noexcept {
    if (!thrown) return;
    exception_ = std::move(thrown);
    outcome_ |= failed_bit;
  }
  void set_cancelled(bool is_cancelled = true) noexcept {
    outcome_ = (outcome_ & failed_bit) | (is_cancelled ? cancelled_bit : 0);
  }

  /// Ends the wait. The waiter goes on from the tick queue, or in the next pending phase.
  void finish() noexcept {
    settle();
    loop_->wake(*this);
  }

  /// Ends the wait and runs the waiter, which may destroy the operation. Only for code that the
  /// loop itself called.
  [[gnu::always_inline]] void finish_now() noexcept {
    settle();
    waiter_->on_finished(*this);
  }

  /// Whether this wait keeps the loop alive, until it ends.
  void keep_alive(bool keeps) noexcept {
    if (std::exchange(holding_, keeps) == keeps) return;
    if (keeps)
      loop_->hold();
    else
      loop_->release_hold();
  }

  void run() noexcept override { waiter_->on_finished(*this); }

 protected:
  operation() noexcept = default;
  operation(operation&& other) noexcept
      : stage_(std::exchange(other.stage_, stage::finished)),
        starts_when_cancelled_(other.starts_when_cancelled_) {
    if (stage_ == stage::waiting) fatal("an operation was moved while a task awaited it");
  }
  [[gnu::always_inline]] ~operation() = default;

  /// True if it finished at once. It may throw only while nothing refers to the operation.
  virtual bool start() = 0;

  /// May be called more than once. The default suits a wait that only sits in a queue.
  virtual void on_cancel() noexcept {
    set_cancelled();
    finish();
  }

  /// For those that hand a cancellation on, or have work to do in spite of it.
  void start_even_if_cancelled() noexcept { starts_when_cancelled_ = true; }

  /// Fails or is cancelled just as `other` was.
  void adopt_outcome(const operation& other) noexcept {
    if (succeeded() && other.succeeded()) return;
    error_ = other.error_;
    exception_ = other.exception_;
    outcome_ = other.outcome_;
  }

  /// For `return fail(...)` in `start`.
  bool fail(auto code) noexcept {
    set_error(code);
    return true;
  }

  [[nodiscard]] scheduler& loop() const noexcept { return *loop_; }

 private:
  enum class stage : std::uint8_t { unused, waiting, finished };

  static constexpr std::uint8_t cancelled_bit = 1;
  static constexpr std::uint8_t failed_bit = 2;

  [[gnu::always_inline]] void settle() noexcept {
    stage_ = stage::finished;
    if (std::exchange(holding_, false)) loop_->release_hold();
    unlink();
  }

  [[gnu::noinline]] void take_current_exception() noexcept {
    set_exception(std::current_exception());
  }

  [[gnu::noinline]] bool refuse(waiter& notified, bool already_cancelled) noexcept {
    try {
      require_unused();
      loop_ = &scheduler::current();
      set_cancelled();
    } catch (...) {
      take_current_exception();
    }
    waiter_ = &notified;
    cancel_requested_ = already_cancelled;
    stage_ = stage::finished;
    return true;
  }

  [[noreturn, gnu::cold]] void throw_outcome() const {
    if (was_cancelled()) throw cancelled{};
    if (exception_) std::rethrow_exception(exception_);
    throw error(error_code(), describe());
  }

  waiter* waiter_ = nullptr;
  scheduler* loop_ = nullptr;
  std::exception_ptr exception_;
  /// An `errno`, or an `errc` negated. A `std::error_code` would be eight times the size.
  std::int16_t error_ = 0;
  stage stage_ = stage::unused;
  bool starts_when_cancelled_ = false;
  bool cancel_requested_ = false;
  std::uint8_t outcome_ = 0;
  bool holding_ = false;
};

template <class T>
concept operation_type = std::derived_from<T, operation>;

template <operation_type Operation>
using value_of = decltype(std::declval<Operation&>().value());

/// Operations that wait their turn, first in, first out.
template <class Operation = operation>
using wait_queue = intrusive_list<Operation, runnable>;

/// Finishes every operation in `queue`; with an error, if one is given.
template <operation_type Operation>
void finish_all(wait_queue<Operation>& queue, std::same_as<errc> auto... code) noexcept {
  while (Operation* const next = queue.pop_front()) {
    (next->set_error(code), ...);
    next->finish();
  }
}

}  // namespace rondo::detail
