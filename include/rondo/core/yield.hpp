#pragma once

#include <rondo/core/operation.hpp>
#include <rondo/core/phase.hpp>
#include <rondo/core/scheduler.hpp>
#include <string>
#include <utility>

namespace rondo {
namespace detail {

/// Waits for a phase. It has finished only once its waiter resumes; until then a cancel wins.
/// Unref'd, it also lets the poll phase block.
class phase_wait : public operation, public ref_control<phase_wait> {
 public:
  explicit phase_wait(phase awaited) noexcept : phase_(awaited) {}
  phase_wait(phase_wait&&) noexcept = default;
  virtual ~phase_wait() = default;

  [[nodiscard]] std::string describe() const override {
    return std::string(ref_ ? "" : "an unref'd ") + "wait for the " + to_string(phase_) + " phase";
  }

  [[nodiscard]] bool keeps_alive() const noexcept override { return counted_; }

  [[gnu::always_inline]] void enqueue() noexcept {
    phase_queue& queue = loop().queue_for(phase_);
    queue.waiting.push_back(*this);
    counted_ = ref_;
    queue.refs += counted_ ? 1 : 0;
  }

 protected:
  bool start() override {
    enqueue();
    return false;
  }

 private:
  friend ref_control;

  void set_ref(bool ref) noexcept { ref_ = ref; }

  void dequeue() noexcept {
    loop().queue_for(phase_).refs -= std::exchange(counted_, false) ? 1 : 0;
  }

  void run() noexcept final {
    dequeue();
    finish_now();
  }

  void on_cancel() noexcept final {
    dequeue();
    operation::on_cancel();
  }

  phase phase_;
  bool ref_ = true;
  /// Whether this wait is counted in its queue's `refs`.
  bool counted_ = false;
};

class tick_wait final : public operation {
 public:
  [[nodiscard]] std::string describe() const override { return "wait for the next tick"; }

 private:
  bool start() override {
    loop().run_next_tick(*this);
    return false;
  }
  void run() noexcept override { finish_now(); }
};

}  // namespace detail

/// Resumes from the tick queue, before the loop goes on. An endless chain of these starves it.
[[nodiscard]] inline detail::tick_wait next_tick() noexcept { return {}; }

/// Resumes in the next check phase, just after I/O, like Node's `setImmediate`.
[[nodiscard]] inline detail::phase_wait immediate() noexcept {
  return detail::phase_wait(phase::check);
}

/// Resumes in the next idle phase. The loop does not block meanwhile.
[[nodiscard]] inline detail::phase_wait idle() noexcept { return detail::phase_wait(phase::idle); }

/// Resumes in the next prepare phase, just before the loop polls. It may block before that.
[[nodiscard]] inline detail::phase_wait prepare() noexcept {
  return detail::phase_wait(phase::prepare);
}

/// Resumes at the end of a poll phase, first come, first served. Each iteration gives such tasks
/// only a share of its time, so that a burst of costly steps does not hold up the rest.
[[nodiscard]] inline detail::phase_wait low_priority() noexcept {
  return detail::phase_wait(phase::poll);
}

[[nodiscard]] inline phase current_phase() { return detail::scheduler::current().current_phase(); }

}  // namespace rondo
