#pragma once

#include <rondo/core/awaitable.hpp>
#include <rondo/time/now.hpp>
#include <string>
#include <utility>

namespace rondo {

namespace detail {

template <operation_type Inner>
class [[nodiscard]] delayed_operation final : public wrapper<Inner>, private timer_entry {
 public:
  delayed_operation(delay pause, Inner&& inner) : wrapper<Inner>(std::move(inner)), pause_(pause) {}

  [[nodiscard]] std::string describe() const override {
    return armed() ? "with_delay" : wrapper<Inner>::describe();
  }

 private:
  [[nodiscard]] const char* label() const noexcept override { return armed() ? nullptr : ""; }

  bool start() override {
    if (this->cancel_requested()) {
      this->set_cancelled();
      return true;
    }
    context_ = ref_ptr(this->loop().current_context());
    this->loop().timers().arm(*this, pause_.after(this->loop().now()));
    this->keep_alive(true);
    return false;
  }

  void on_cancel() noexcept override {
    if (!armed()) return this->inner().cancel();
    disarm();
    operation::on_cancel();  // NOLINT(bugprone-parent-virtual-call): the inner one has not begun.
  }

  void on_due() noexcept override {
    this->keep_alive(false);
    bool is_over = false;
    {
      const context_scope inherited(this->loop(), context_.get());
      is_over = this->begin_inner(false);
    }
    if (is_over) this->finish_now();
  }

  delay pause_;
  ref_ptr<context> context_;
};

}  // namespace detail

/// Sleeps for `pause`, and only then begins `awaited`. If it is cancelled first, `awaited` never
/// runs, so a fallback in a race costs next to nothing while it is not needed.
template <awaitable T>
detail::delayed_operation<detail::operation_of<T>> with_delay(delay pause, T&& awaited) {
  return {pause, detail::to_operation(std::forward<T>(awaited))};
}

}  // namespace rondo
