#pragma once

#include <coroutine>
#include <exception>
#include <rondo/base/error.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/frame.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/scheduler.hpp>
#include <source_location>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace rondo::detail {

/// A chain of coroutines that await one another, seen from outside as one operation. It is the
/// unit of cancellation, and only its innermost coroutine ever waits.
///
/// The stack stays bounded whether or not the compiler makes tail calls: control passes straight
/// from frame to frame, but returns to `drive` every so many hops.
class task_stack : private waiter, public operation {
 public:
  static constexpr std::string_view dump_label = "task";

  /// Where an `await_suspend` should go to run `next`; null ends the task stack.
  [[nodiscard, gnu::always_inline]] std::coroutine_handle<> transfer_to(frame* next) noexcept {
    code_.innermost = next;
    if (next == nullptr || --hops_left_ == 0) return std::noop_coroutine();
    loop().publish_function(next->function);
    return next->handle;
  }

  /// Begins `awaited` for the innermost coroutine. True if that must suspend.
  [[nodiscard, gnu::always_inline]] bool suspend_for(operation& awaited) {
    return suspend_for(awaited, *this);
  }

  /// The same with another waiter, which must call `resume_or_end`.
  [[nodiscard, gnu::always_inline]] bool suspend_for(operation& awaited, waiter& notified) {
    if (cancel_requested() || !awaited.can_begin()) [[unlikely]]
      return suspend_slow_path(awaited, notified);
    awaited_ = &awaited;
    return !awaited.begin_checked(notified) || must_yield();
  }

  /// Resumes the innermost coroutine if `finished` succeeded, and otherwise ends it the same way.
  [[gnu::noinline]] void resume_or_end(operation& finished) noexcept {
    if (!finished.succeeded()) end_innermost(finished);
    if (code_.innermost != nullptr) return on_finished(finished);
    awaited_ = nullptr;
    unlink();
    const nesting_guard nested(loop());
    const running_code* const outer = loop().set_running(&code_);
    collect();
    loop().set_running(outer);
    loop().nesting() <= max_nesting ? finish_now() : finish();
  }

  /// For an `await_suspend` whose operation did not succeed, and that then returns to `drive`.
  void end_running_frame(const operation& cause) noexcept {
    end_innermost(cause);
    if (code_.innermost != nullptr) hops_left_ = 0;
  }

  /// Whether an await may finish without suspending. One that does so calls `go_on`.
  [[nodiscard]] bool may_go_on() const noexcept {
    return !cancel_requested() && loop().slice().has_step();
  }
  bool go_on() const noexcept {
    static_cast<void>(loop().slice().take_step());
    return true;
  }

  [[nodiscard]] std::string describe() const override {
    if (awaited_ == nullptr) return std::string("task ").append(short_name(code_.task));
    const nesting_guard nested(loop());
    if (loop().nesting() > max_nesting) return "more tasks";
    const std::source_location& at = code_.innermost->awaiting_at;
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
  [[nodiscard]] const frame* innermost() const noexcept { return code_.innermost; }
  [[nodiscard]] context* inherited_context() const noexcept { return code_.inherited.get(); }

  // The task stack queues itself when it has to put off running, or handing on a cancellation.
  void run() noexcept final {
    if (!waiting())
      operation::run();
    else if (awaited_ != nullptr)
      awaited_->cancel();
    else
      resume();
  }

 protected:
  task_stack() noexcept = default;
  task_stack(task_stack&&) noexcept = default;
  ~task_stack() = default;

  /// For `start`: runs `outermost` up to its first suspension. True if it returned instead.
  [[gnu::always_inline]] bool launch(frame& outermost) noexcept {
    outermost.chain = this;
    code_.innermost = &outermost;
    code_.task = outermost.function;
    if (context* const inherited = loop().current_context()) code_.inherited = ref_ptr(inherited);
    const nesting_guard nested(loop());
    if (loop().nesting() > unchecked_nesting && defer_start()) [[unlikely]]
      return false;
    return drive();
  }

  /// Called once the outermost coroutine has returned, to take its result.
  virtual void collect() noexcept = 0;

  /// Ends the way that `outermost`, which threw, did.
  void adopt_exception(const frame& outermost) noexcept {
#ifdef __GLIBCXX__
    // Asking for the type saves a microsecond over throwing again to see it.
    const std::type_info& type = *outermost.exception.__cxa_exception_type();
    if (type == typeid(cancelled)) return set_cancelled();
    if (type == typeid(error)) return set_exception(outermost.exception);
#endif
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
    if (!defer_if_deep()) awaited_->cancel();
  }

 private:
  static constexpr int max_hops = 32;
  static constexpr int max_nesting = 200;
  static constexpr int unchecked_nesting = 16;

  class nesting_guard {
   public:
    explicit nesting_guard(scheduler& owner) noexcept : owner_(owner) { owner_.change_nesting(1); }
    nesting_guard(nesting_guard&&) = delete;
    ~nesting_guard() { owner_.change_nesting(-1); }

   private:
    scheduler& owner_;
  };

  [[gnu::noinline]] bool suspend_slow_path(operation& awaited, waiter& notified) {
    awaited.require_unused();
    awaited_ = &awaited;
    if (!awaited.begin(notified, cancel_requested())) return true;
    if (!loop().forked()) return must_yield();
    awaited_ = nullptr;
    return false;
  }

  // The coroutine stays suspended until its owner destroys it, and looks as if it had thrown.
  [[gnu::cold]] void end_innermost(const operation& cause) noexcept {
    frame& ended = *code_.innermost;
    const bool is_cancelled = cause.was_cancelled();
    ended.exception = is_cancelled ? std::make_exception_ptr(cancelled{}) : cause.failure();
    code_.innermost = ended.caller;
    // The error's number spares `as_result` a throw.
    if (ended.caller == nullptr && !is_cancelled && cause.error_code()) adopt_outcome(cause);
  }

  // For an operation that finished at once.
  [[gnu::always_inline]] bool must_yield() noexcept {
    if (!loop().slice().take_step()) [[unlikely]] {
      loop().run_next_turn(*awaited_);
      return true;
    }
    awaited_ = nullptr;
    return false;
  }

  // Task stacks start, finish and cancel one another by plain calls. Past a depth that takes the
  // tick queue.
  bool defer_if_deep() noexcept {
    if (loop().nesting() <= max_nesting) [[likely]]
      return false;
    loop().run_next_tick(*this);
    return true;
  }

  // Tasks that each start the next never suspend, so their starts must count against the slice.
  [[gnu::noinline]] bool defer_start() noexcept {
    if (!loop().slice().out_of_time() && loop().nesting() <= max_nesting) return false;
    loop().wake(*this);
    return true;
  }

  void on_finished(operation& /*finished*/) noexcept final {
    awaited_ = nullptr;
    unlink();
    resume();
  }

  [[gnu::always_inline]] void resume() noexcept {
    const nesting_guard nested(loop());
    if (drive()) finish_now();
  }

  // True if the outermost coroutine returned.
  [[gnu::always_inline]] bool drive() noexcept {
    if (defer_if_deep()) [[unlikely]]
      return false;
    scheduler& owner = loop();
    const running_code* const outer = owner.set_running(&code_);
    if (owner.watched()) [[unlikely]]
      owner.announce_resume();
    hops_left_ = max_hops;
    code_.innermost->handle.resume();
    if (hops_left_ == 0) [[unlikely]]
      keep_hopping();
    const bool returned = code_.innermost == nullptr;
    if (returned) collect();
    owner.set_running(outer);
    if (owner.watched()) [[unlikely]]
      owner.announce_suspend();
    return returned;
  }

  [[gnu::noinline]] void keep_hopping() noexcept {
    while (hops_left_ == 0) {
      // A task that is awaited begins at once, or what it was called on could be destroyed first.
      const bool begun = code_.innermost->awaiting_at.line() != 0;
      if (begun && (loop().slice().out_of_time() || !loop().slice().take_step())) {
        loop().run_next_turn(*this);
        return;
      }
      hops_left_ = begun ? max_hops : 1;
      loop().publish_function(code_.innermost->function);
      code_.innermost->handle.resume();
    }
  }

  int hops_left_ = 0;
  operation* awaited_ = nullptr;
  running_code code_;
};

}  // namespace rondo::detail
