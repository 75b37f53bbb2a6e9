#pragma once

#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/timer_queue.hpp>
#include <rondo/time/now.hpp>
#include <utility>

namespace rondo {
namespace detail {

template <operation_type Inner>
class [[nodiscard]] timeout_operation final : public wrapper<Inner>,
                                              private timer_entry,
                                              public ref_control<timeout_operation<Inner>> {
 public:
  timeout_operation(expiry end, Inner&& inner) : wrapper<Inner>(std::move(inner)), end_(end) {}

 private:
  friend ref_control<timeout_operation>;

  /// Of the timeout alone, not of the inner operation.
  void set_ref(bool ref) noexcept { ref_ = ref; }

  [[nodiscard]] const char* label() const noexcept override { return "with_timeout"; }

  bool start() override {
    this->loop().timers().arm(*this, end_.resolve(this->loop()));
    this->keep_alive(ref_ && !this->cancel_requested());
    return wrapper<Inner>::start();
  }

  // Once the inner operation has been asked to stop, the timeout can do no more.
  void on_cancel() noexcept override {
    this->keep_alive(false);
    this->inner().cancel();
  }

  void on_due() noexcept override {
    expired_ = true;
    this->loop().set_timing_out(true);
    on_cancel();
    this->loop().set_timing_out(false);
  }

  void on_inner_finished() noexcept override {
    disarm();
    if (expired_ && this->inner().was_cancelled() && !this->cancel_requested())
      this->set_error(errc::timed_out);
    else
      this->adopt_outcome(this->inner());
  }

  expiry end_;
  bool ref_ = true;
  bool expired_ = false;
};

}  // namespace detail

/// Gives the value of `awaited`, or cancels it after `limit` and throws `error` with
/// `errc::timed_out`. If it finishes all the same, its value or failure wins.
template <awaitable T>
detail::timeout_operation<detail::operation_of<T>> with_timeout(delay limit, T&& awaited) {
  return {limit, detail::to_operation(std::forward<T>(awaited))};
}

/// Like `with_timeout`, up to a fixed moment.
template <awaitable T>
detail::timeout_operation<detail::operation_of<T>> with_deadline(deadline end, T&& awaited) {
  return {end, detail::to_operation(std::forward<T>(awaited))};
}

}  // namespace rondo
