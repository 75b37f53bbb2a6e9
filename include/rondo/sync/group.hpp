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
class nursery : public operation, private waiter {
 public:
  class child : public list_hook<child>, public pooled, private waiter {
   public:
    explicit child(nursery& parent) noexcept : parent_(parent) {}
    child(child&&) = delete;
    virtual ~child() = default;
    [[nodiscard]] virtual strand& body() noexcept = 0;

   private:
    friend nursery;
    void on_finished(operation& /*finished*/) noexcept final {
      nursery& parent = parent_;
      parent.retire(*this);
      if (parent.carry_on()) parent.finish_now();
    }

    nursery& parent_;
    /// Its spawner's, while it waits its turn.
    ref_ptr<context> context_;
  };

  void add(std::unique_ptr<child> added) noexcept {
    added->context_ = ref_ptr(loop().current_context());
    queued_.push_back(*added.release());
    ++children_;
    if (carry_on()) finish();
  }

  void require_open() const {
    if (thread_scheduler != &loop())
      throw usage_error("rondo: this group belongs to the loop of another thread");
    if (!waiting()) throw usage_error("rondo: this group has already ended");
  }

  void cancel_children() noexcept {
    if (std::exchange(children_cancelled_, true) && !loop().shields_broken) return;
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
  explicit nursery(group_options options) : limit_(options.limit) {
    if (limit_ == 0) throw usage_error("rondo: a group's limit must be at least 1");
  }
  nursery(nursery&&) noexcept = default;
  ~nursery() = default;

  bool launch(strand& body) noexcept {
    body_ = &body;
    context_ = loop().current_context();
    if (!body.begin(*this, false)) return false;
    record_body();
    return carry_on();
  }

 private:
  void on_cancel() noexcept final {
    body_->cancel();
    cancel_children();
  }

  void on_finished(operation& /*finished*/) noexcept final {
    record_body();
    if (carry_on()) finish_now();
  }

  void run() noexcept final {
    if (!waiting())
      operation::run();
    else if (carry_on())
      finish_now();
  }

  void record_body() noexcept {
    record_failure(*body_);
    if (body_->was_cancelled()) interrupted_ = true;
    if (interrupted_ && !children_cancelled_) cancel_children();
    body_ended_ = true;
  }

  void record_failure(const strand& ended) noexcept {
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
  bool carry_on() noexcept {
    ++depth_;
    for (bool first = true; !queued_.empty() && running_count_ < limit_; first = false) {
      // Children that end at once may each have added another, without end.
      if (!first && !children_cancelled_ && !loop().slice.take_step()) {
        loop().pending.push_back(*this);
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

  strand* body_ = nullptr;
  context* context_ = nullptr;
  intrusive_list<child> running_;
  intrusive_list<child> queued_;
  wait_queue<> vacancy_waiters_;
  std::exception_ptr failure_;
  std::size_t limit_;
  std::size_t children_ = 0;
  std::size_t running_count_ = 0;
  /// Calls of `carry_on` that are further up the stack; the outermost ends the group.
  int depth_ = 0;
  bool body_ended_ = false;
  bool children_cancelled_ = false;
  /// A cancellation from outside cut something short.
  bool interrupted_ = false;
};

template <class Call>
class nursery_child final : public nursery::child {
 public:
  template <class... Parts>
  explicit nursery_child(nursery& parent, Parts&&... parts)
      : child(parent), call_(std::in_place, std::forward<Parts>(parts)...) {}
  [[nodiscard]] strand& body() noexcept override { return call_; }

 private:
  Call call_;
};

class vacancy_wait final : public operation {
 public:
  explicit vacancy_wait(nursery& awaited) noexcept : nursery_(&awaited) {}
  [[nodiscard]] std::string describe() const override { return "wait for room in a group"; }

 private:
  bool start() override {
    if (nursery_->size() < nursery_->limit()) return true;
    nursery_->vacancy_waiters().push_back(*this);
    return false;
  }

  nursery* nursery_;
};

}  // namespace detail

/// The children of one `with_group`.
class group {
 public:
  explicit group(detail::nursery& owner) noexcept : nursery_(owner) {}
  group(group&&) = delete;
  ~group() = default;

  /// Starts `function(args...)` at once, or in its turn if the group is at its limit. Once the
  /// group is cancelled, children that have not started never do. Their values are dropped.
  template <class F, class... Args>
    requires async_function<F, Args...>
  void spawn(F&& function, Args&&... args) {
    nursery_.require_open();
    nursery_.add(std::make_unique<detail::nursery_child<detail::call_operation_for<F, Args...>>>(
        nursery_, std::forward<F>(function), std::forward<Args>(args)...));
  }

  template <result_value T>
  void spawn(const task<T>& /*ready_made*/) {
    static_assert(!detail::is_task<task<T>>, "Write spawn(f, a, b), not spawn(f(a, b)).");
  }

  /// Waits until the group is under its limit, so that a producer need not run ahead.
  [[nodiscard]] detail::vacancy_wait vacancy() {
    nursery_.require_open();
    return detail::vacancy_wait(nursery_);
  }

  /// Cancels the children, present and future, but not the body. The group still ends normally.
  void cancel() {
    nursery_.require_open();
    nursery_.cancel_children();
  }

  /// Children that are running or waiting their turn.
  [[nodiscard]] std::size_t size() const noexcept { return nursery_.size(); }

 private:
  detail::nursery& nursery_;
};

}  // namespace rondo
