#pragma once

#include <rondo/base/clock.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/timer_queue.hpp>
#include <rondo/time/now.hpp>
#include <string>
#include <utility>

namespace rondo {
namespace detail {

class [[nodiscard]] sleep_operation final : public operation,
                                            private timer_entry,
                                            public ref_control<sleep_operation> {
 public:
  explicit sleep_operation(expiry end) noexcept : end_(end) {}

  [[nodiscard]] std::string describe() const override {
    return ref_ ? "sleep" : "an unref'd sleep";
  }

 private:
  friend ref_control;

  void set_ref(bool ref) noexcept { ref_ = ref; }

  bool start() override {
    loop().timers().arm(*this, end_.resolve(loop()));
    keep_alive(ref_);
    return false;
  }

  void on_cancel() noexcept override {
    disarm();
    operation::on_cancel();
  }

  void on_due() noexcept override { finish_now(); }

  expiry end_;
  bool ref_ = true;
};

}  // namespace detail

/// Resumes in a timers phase, no sooner than `length` after the await began.
inline detail::sleep_operation sleep(delay length) noexcept {
  return detail::sleep_operation(length);
}

/// Resumes in a timers phase, no sooner than `end`; in the next one if that has passed.
inline detail::sleep_operation sleep_until(deadline end) noexcept {
  return detail::sleep_operation(end);
}

}  // namespace rondo
