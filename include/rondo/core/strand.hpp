#pragma once

#include <coroutine>
#include <exception>
#include <rondo/base/block_cache.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/scheduler.hpp>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::detail {

class strand;

/// One coroutine's place in a chain of awaits.
struct frame : pooled {
  std::coroutine_handle<> handle;
  strand* chain = nullptr;
  /// Null for the outermost.
  frame* caller = nullptr;
  std::exception_ptr exception;
  std::source_location function;
  std::source_location awaiting_at;
};

/// A chain of coroutines that await one another, seen from outside as one operation. It is the
/// unit of cancellation, and only its innermost coroutine ever waits.
///
/// The stack stays bounded whether or not the compiler makes tail calls: control passes straight
/// from frame to frame, but returns to `drive` every so many hops.
class strand : public operation, private waiter {
 public:
  static constexpr std::string_view dump_label = "task";

  /// Where an `await_suspend` should go to run `next`; null ends the strand.
  [[nodiscard]] std::coroutine_handle<> transfer_to(frame* next) noexcept {
    innermost_ = next;
    if (next == nullptr || --hops_left_ == 0) return std::noop_coroutine();
    loop().doing.function = next->function;
    return next->handle;
  }

  /// Begins `awaited` for the innermost coroutine. True if that must suspend.
  [[nodiscard]] bool suspend_for(operation& awaited) {
    awaited.require_unused();
    awaited_ = &awaited;
    if (!awaited.begin(*this, cancel_requested())) return true;
    if (loop().forked || loop().spend_budget()) {
      awaited_ = nullptr;
      return false;
    }
    loop().pending.push_back(awaited);
    return true;
  }

  [[nodiscard]] std::string describe() const override {
    if (awaited_ == nullptr) return std::string("task ").append(short_name(function_));
    const std::source_location& at = innermost_->awaiting_at;
    return awaited_->describe() + " at " + at.file_name() + ':' + std::to_string(at.line());
  }

  const char* list_inner(std::vector<const operation*>& inner) const final {
    if (awaited_ != nullptr) inner.push_back(awaited_);
    return dump_label.data();
  }

  /// False if it is running, or about to.
  [[nodiscard]] bool suspended() const noexcept {
    return awaited_ != nullptr && awaited_->waiting();
  }
  [[nodiscard]] const frame* innermost() const noexcept { return innermost_; }
  [[nodiscard]] context* inherited_context() const noexcept { return context_.get(); }

  // The strand queues itself when it has to put off running, or handing on a cancellation.
  void run() noexcept final {
    if (!waiting())
      operation::run();
    else if (awaited_ != nullptr)
      awaited_->cancel();
    else
      resume();
  }

 protected:
  strand() noexcept = default;
  strand(strand&&) noexcept = default;
  ~strand() = default;

  /// For `start`: runs `outermost` up to its first suspension. True if it returned instead.
  bool launch(frame& outermost) noexcept {
    outermost.chain = this;
    innermost_ = &outermost;
    function_ = outermost.function;
    context_ = ref_ptr(loop().current_context);
    const nesting_guard nested(loop());
    return drive();
  }

  /// Called once the outermost coroutine has returned, to take its result.
  virtual void collect() noexcept = 0;

  /// Ends the way that `outermost` did.
  void adopt_exception(const frame& outermost) noexcept {
    if (!outermost.exception) return;
    try {
      std::rethrow_exception(outermost.exception);
    } catch (const cancelled&) {
      set_cancelled();
    } catch (...) {
      set_exception(outermost.exception);
    }
  }

  void on_cancel() noexcept override {
    if (awaited_ == nullptr) return;
    const nesting_guard nested(loop());
    if (!put_off()) awaited_->cancel();
  }

 private:
  static constexpr int max_hops = 64;
  static constexpr int max_nesting = 200;

  class nesting_guard {
   public:
    explicit nesting_guard(scheduler& owner) noexcept : depth_(++owner.nesting) {}
    nesting_guard(nesting_guard&&) = delete;
    ~nesting_guard() { --depth_; }

   private:
    int& depth_;
  };

  class on_stage {
   public:
    explicit on_stage(strand& running) noexcept
        : owner_(running.loop()), task_(owner_.doing.task), function_(owner_.doing.function) {
      owner_.doing.task = running.function_;
      for (observer& each : owner_.observers) each.on_resume(running.innermost_->function);
    }
    on_stage(on_stage&&) = delete;
    ~on_stage() {
      for (observer& each : owner_.observers) each.on_suspend();
      owner_.doing.task = task_;
      owner_.doing.function = function_;
    }

   private:
    scheduler& owner_;
    std::source_location task_;
    std::source_location function_;
  };

  // Strands start, finish and cancel one another by plain calls. Past a depth that takes the
  // tick queue.
  bool put_off() noexcept {
    if (loop().nesting <= max_nesting) return false;
    loop().ticks.push_back(*this);
    return true;
  }

  void on_finished(operation& /*finished*/) noexcept final {
    awaited_ = nullptr;
    unlink();
    resume();
  }

  void resume() noexcept {
    const nesting_guard nested(loop());
    if (drive()) finish_now();
  }

  bool drive() noexcept {
    if (put_off()) return false;
    const context_scope inherited(loop(), context_.get());
    const on_stage seen(*this);
    while (true) {
      hops_left_ = max_hops;
      loop().doing.function = innermost_->function;
      innermost_->handle.resume();
      if (innermost_ == nullptr) break;
      if (hops_left_ > 0) return false;
      if (!loop().spend_budget()) {
        loop().pending.push_back(*this);
        return false;
      }
    }
    collect();
    return true;
  }

  int hops_left_ = 0;
  frame* innermost_ = nullptr;
  operation* awaited_ = nullptr;
  ref_ptr<context> context_;
  std::source_location function_;
};

}  // namespace rondo::detail
