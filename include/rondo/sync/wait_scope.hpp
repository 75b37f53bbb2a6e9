#pragma once

#include <memory>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/awaitable.hpp>
#include <string>
#include <utility>

namespace rondo {
namespace detail {

/// An await that a `wait_scope` can end.
class scoped_wait : public list_hook<scoped_wait> {
 public:
  /// False if it has not begun, or is over.
  virtual bool interrupt(const std::shared_ptr<const void>& owner) noexcept = 0;

  /// Set on the waits that a closed scope has yet to see end.
  wait_queue<>* joiners = nullptr;
  const intrusive_list<scoped_wait>* siblings = nullptr;

 protected:
  scoped_wait() noexcept = default;
  scoped_wait(scoped_wait&& other) noexcept { take_place_of(other); }
  ~scoped_wait() = default;

  void leave() noexcept {
    if (!linked()) return;
    unlink();
    if (joiners != nullptr && siblings->empty()) finish_all(*joiners);
  }
};

template <operation_type Inner>
class [[nodiscard]] scoped_operation final : public wrapper<Inner>, private scoped_wait {
 public:
  /// `waits` is null if the scope is closed.
  scoped_operation(intrusive_list<scoped_wait>* waits, Inner&& inner)
      : wrapper<Inner>(std::move(inner)), closed_(waits == nullptr) {
    if (waits != nullptr) waits->push_back(*this);
  }

 private:
  bool start() override { return closed_ ? this->fail(errc::closed) : wrapper<Inner>::start(); }

  bool interrupt(const std::shared_ptr<const void>& owner) noexcept override {
    closed_ = true;
    if (!this->waiting()) return false;
    owner_ = owner;
    this->inner().cancel();
    return true;
  }

  void on_inner_finished() noexcept override {
    leave();
    if (!closed_)
      this->adopt_outcome(this->inner());
    else if (this->cancel_requested())
      this->set_cancelled();
    else
      this->set_error(errc::closed);
  }

  std::shared_ptr<const void> owner_;
  bool closed_;
};

}  // namespace detail

/// Lets an object end the awaits on it before it goes. Closing or destroying the scope cancels what
/// it guards, and those awaits then fail with `errc::closed`. A task that is cancelled still has to
/// unwind, so whatever it touches on the way must last: see `close` and `join`.
class wait_scope {
 public:
  class [[nodiscard]] join_operation final : public detail::operation {
   public:
    explicit join_operation(wait_scope& joined) noexcept : scope_(joined) {
      start_even_if_cancelled();
    }

    [[nodiscard]] std::string describe() const override {
      return "wait for interrupted tasks to end";
    }

   private:
    bool start() override {
      scope_.close();
      if (scope_.busy()) scope_.joiners_.push_back(*this);
      return !scope_.busy();
    }

    void on_cancel() noexcept override {}

    wait_scope& scope_;
  };

  wait_scope() noexcept = default;
  wait_scope(wait_scope&&) = delete;

  ~wait_scope() {
    close();
    detail::finish_all(joiners_);
  }

  /// Gives what `awaited` gives, unless the scope closes first.
  template <awaitable T>
  detail::scoped_operation<detail::operation_of<T>> guard(T&& awaited) {
    return {closed_ ? nullptr : &waits_, detail::to_operation(std::forward<T>(awaited))};
  }

  /// The same as a task.
  template <result_value T>
  task<T> guard_task(task<T> awaited) {
    return detail::await_in_task(guard(std::move(awaited)));
  }

  /// Each await that is under way keeps `owner` alive until it has ended.
  void close(const std::shared_ptr<const void>& owner = nullptr) noexcept {
    if (std::exchange(closed_, true) || waits_.empty()) return;
    detail::intrusive_list<detail::scoped_wait> all = std::move(waits_);
    while (detail::scoped_wait* const next = all.pop_front()) {
      next->joiners = &joiners_;
      next->siblings = &waits_;
      if (next->interrupt(owner)) waits_.push_back(*next);
    }
  }

  [[nodiscard]] bool is_closed() const noexcept { return closed_; }

  /// Whether it guards an await that has yet to end.
  [[nodiscard]] bool busy() const noexcept { return !waits_.empty(); }

  /// Closes the scope, and waits for the last of those. It cannot be cancelled.
  join_operation join() noexcept { return join_operation(*this); }

 private:
  detail::intrusive_list<detail::scoped_wait> waits_;
  detail::wait_queue<> joiners_;
  bool closed_ = false;
};

}  // namespace rondo
