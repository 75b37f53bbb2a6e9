#pragma once

#include <cstddef>
#include <exception>
#include <limits>
#include <memory>
#include <rondo/base/block_cache.hpp>
#include <rondo/base/intrusive_list.hpp>
#include <rondo/core/call.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/report.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo {

struct group_options {
  /// How many children may run at once. Those beyond it wait their turn.
  std::size_t limit = std::numeric_limits<std::size_t>::max();
};
static_assert(detail::option_struct<group_options>);

namespace detail {

/// Runs a body and the children added meanwhile, and ends when all of them have.
class group_state : public operation, private waiter {
 public:
  class child : public list_hook<child>, public pooled, private waiter {
   public:
    explicit child(group_state& parent) noexcept : parent_(parent) {}
    child(child&&) = delete;
    virtual ~child() = default;
    [[nodiscard]] virtual task_stack& body() noexcept = 0;

   private:
    friend group_state;
    void on_finished(operation& /*finished*/) noexcept final {
      group_state& parent = parent_;
      parent.retire(*this);
      if (parent.start_queued()) parent.finish_now();
    }

    group_state& parent_;
    /// The spawner's context, held while the child is queued.
    ref_ptr<context> context_;
  };

  void add(std::unique_ptr<child> added) noexcept {
    added->context_ = ref_ptr(loop().current_context());
    queued_.push_back(*added.release());
    ++children_;
    if (start_queued()) finish();
  }

  void require_open() const {
    if (thread_scheduler != &loop())
      throw usage_error("rondo: this group belongs to the loop of another thread");
    if (!waiting()) throw usage_error("rondo: this group has already ended");
  }

  void cancel_children() noexcept {
    if (std::exchange(children_cancelled_, true) && !loop().shields_broken()) return;
    for (child& each : running_) each.body().cancel();
  }

  [[nodiscard]] std::size_t size() const noexcept { return children_; }
  [[nodiscard]] std::size_t limit() const noexcept { return limit_; }
  [[nodiscard]] wait_queue<>& vacancy_waiters() noexcept { return vacancy_waiters_; }

  [[nodiscard]] std::string describe() const override {
    if (body_ == nullptr) return "a group";
    if (body_->waiting() || running_.empty()) return body_->describe();
    return "a group with " + running_.front().body().describe();
  }

  const char* list_inner(std::vector<const operation*>& inner) const override {
    inner.push_back(body_);
    for (child& each : running_) inner.push_back(&each.body());
    return "with_group";
  }

 protected:
  explicit group_state(group_options options) : limit_(options.limit) {
    if (limit_ == 0) throw usage_error("rondo: a group's limit must be at least 1");
  }
  group_state(group_state&&) noexcept = default;
  ~group_state() = default;

  bool launch(task_stack& body) noexcept {
    body_ = &body;
    context_ = loop().current_context();
    if (!body.begin(*this, false)) return false;
    record_body();
    return start_queued();
  }

 private:
  void on_cancel() noexcept final {
    body_->cancel();
    cancel_children();
  }

  void on_finished(operation& /*finished*/) noexcept final {
    record_body();
    if (start_queued()) finish_now();
  }

  void run() noexcept final {
    if (!waiting())
      operation::run();
    else if (start_queued())
      finish_now();
  }

  void record_body() noexcept {
    record_failure(*body_);
    if (body_->was_cancelled()) interrupted_ = true;
    if (interrupted_ && !children_cancelled_) cancel_children();
    body_ended_ = true;
  }

  void record_failure(const task_stack& ended) noexcept {
    if (!ended.failed()) return;
    if (failure_) {
      report_secondary(loop(), context_, ended.failure());
      return;
    }
    failure_ = ended.failure();
    on_cancel();
  }

  void retire(child& ended) noexcept {
    const std::unique_ptr<child> owned(&ended);
    record_failure(ended.body());
    if (ended.body().was_cancelled() && cancel_requested()) interrupted_ = true;
    --running_count_;
    --children_;
  }

  // Starts the children whose turn it is. True if the group is over.
  bool start_queued() noexcept {
    ++depth_;
    for (bool first = true; !queued_.empty() && running_count_ < limit_; first = false) {
      // Children that end at once may each have added another, without end.
      if (!first && !children_cancelled_ && !loop().slice().take_step()) {
        loop().run_next_turn(*this);
        break;
      }
      start_child(queued_.front());
    }
    --depth_;
    if (children_ < limit_) finish_all(vacancy_waiters_);
    if (!body_ended_ || children_ > 0 || depth_ > 0) return false;
    set_exception(failure_);
    set_cancelled(interrupted_ && !failure_);
    return true;
  }

  void start_child(child& next) noexcept {
    running_.push_back(next);
    ++running_count_;
    const ref_ptr<context> inherited = std::move(next.context_);
    const context_scope scope(loop(), inherited.get());
    if (next.body().begin(next, children_cancelled_)) retire(next);
  }

  task_stack* body_ = nullptr;
  context* context_ = nullptr;
  intrusive_list<child> running_;
  intrusive_list<child> queued_;
  wait_queue<> vacancy_waiters_;
  std::exception_ptr failure_;
  std::size_t limit_;
  std::size_t children_ = 0;
  std::size_t running_count_ = 0;
  /// Calls of `start_queued` that are further up the stack; the outermost ends the group.
  int depth_ = 0;
  bool body_ended_ = false;
  bool children_cancelled_ = false;
  /// A cancellation from outside cut something short.
  bool interrupted_ = false;
};

template <class Call>
class group_child final : public group_state::child {
 public:
  template <class... Parts>
  explicit group_child(group_state& parent, Parts&&... parts)
      : child(parent), call_(std::in_place, std::forward<Parts>(parts)...) {}
  [[nodiscard]] task_stack& body() noexcept override { return call_; }

 private:
  Call call_;
};

class vacancy_wait final : public operation {
 public:
  explicit vacancy_wait(group_state& awaited) noexcept : group_(&awaited) {}
  [[nodiscard]] std::string describe() const override { return "wait for room in a group"; }

 private:
  bool start() override {
    if (group_->size() < group_->limit()) return true;
    group_->vacancy_waiters().push_back(*this);
    return false;
  }

  group_state* group_;
};

}  // namespace detail

/// The children of one `with_group`.
class group {
 public:
  group(group&&) = delete;
  ~group() = default;

  /// Starts `function(args...)` at once, or in its turn if the group is at its limit. Once the
  /// group is cancelled, children that have not started never do. Their values are dropped.
  template <class F, class... Args>
    requires async_function<F, Args...>
  void spawn(F&& function, Args&&... args) {
    group_.require_open();
    group_.add(std::make_unique<detail::group_child<detail::call_operation_for<F, Args...>>>(
        group_, std::forward<F>(function), std::forward<Args>(args)...));
  }

  template <result_value T>
  void spawn(const task<T>& /*ready_made*/) {
    static_assert(!detail::is_task<task<T>>, "Write spawn(f, a, b), not spawn(f(a, b)).");
  }

  /// Waits until the group is under its limit, so that a producer need not run ahead.
  [[nodiscard]] detail::vacancy_wait vacancy() {
    group_.require_open();
    return detail::vacancy_wait(group_);
  }

  /// Cancels the children, present and future, but not the body. The group still ends normally.
  void cancel() {
    group_.require_open();
    group_.cancel_children();
  }

  /// Children that are running or waiting their turn.
  [[nodiscard]] std::size_t size() const noexcept { return group_.size(); }

 private:
  friend detail::access;

  explicit group(detail::group_state& owner) noexcept : group_(owner) {}

  detail::group_state& group_;
};

}  // namespace rondo
