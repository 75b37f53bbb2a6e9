#pragma once

#include <concepts>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <rondo/base/mailbox.hpp>
#include <rondo/core/closure_check.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/sync/channel_core.hpp>
#include <string>
#include <utility>

namespace rondo {
namespace detail {

template <std::move_constructible T>
struct locked_channel {
  explicit locked_channel(std::size_t capacity) noexcept : core(capacity) {}

  /// With the lock held: serves `waiting` at once, giving true, or queues it.
  bool serve(channel_sender<T>& waiting, bool& refused) {
    const send_status status = core.try_send(waiting.message());
    refused = status == send_status::closed;
    if (status == send_status::full) core.enqueue(waiting);
    return status != send_status::full;
  }
  bool serve(channel_receiver<T>& waiting, bool& /*refused*/) {
    if (core.try_receive(waiting.message)) return true;
    core.enqueue(waiting);
    return false;
  }

  std::mutex mutex;
  channel_core<T> core;
};

/// A task's wait. Another thread serves it under the lock, then posts it to its own loop.
template <std::move_constructible T, std::derived_from<channel_waiter> Waiter>
class [[nodiscard]] thread_channel_operation final : public operation,
                                                     private Waiter,
                                                     private posted_message {
  static constexpr bool receives = std::same_as<Waiter, channel_receiver<T>>;

 public:
  template <class... Args>
  thread_channel_operation(std::shared_ptr<locked_channel<T>> shared, bool ref, Args&&... args)
      : Waiter(std::forward<Args>(args)...), shared_(std::move(shared)), ref_(ref) {}

  [[nodiscard]] std::string describe() const override {
    return receives ? "receive from another thread" : "send to another thread";
  }
  auto value() {
    if constexpr (receives) return std::move(this->message);
  }

 private:
  bool start() override {
    const std::lock_guard guard(shared_->mutex);
    if (!shared_->serve(static_cast<Waiter&>(*this), refused_)) {
      mailbox_ = loop().mail();
      keep_alive(ref_);
      return false;
    }
    if (refused_) set_error(errc::closed);
    return true;
  }

  void on_cancel() noexcept override {
    const std::lock_guard guard(shared_->mutex);
    if (Waiter::linked()) {
      Waiter::unlink();
      operation::on_cancel();
    } else {
      keep_alive(true);
    }
  }

  void on_served(bool refused, std::exception_ptr thrown) noexcept override {
    refused_ = refused;
    thrown_ = std::move(thrown);
    const std::shared_ptr<mailbox> mail = std::move(mailbox_);
    mail->post(*this);
  }

  void deliver() noexcept override {
    if (refused_) set_error(errc::closed);
    set_exception(std::move(thrown_));
    finish_now();
  }

  std::shared_ptr<locked_channel<T>> shared_;
  std::shared_ptr<mailbox> mailbox_;
  std::exception_ptr thrown_;
  bool ref_;
  bool refused_ = false;
};

/// A plain thread's wait.
template <std::derived_from<channel_waiter> Waiter>
class blocked_waiter final : public Waiter {
 public:
  template <class... Args>
  explicit blocked_waiter(Args&&... args) : Waiter(std::forward<Args>(args)...) {}

  /// False if it was refused.
  template <std::move_constructible T>
  bool wait_on(locked_channel<T>& shared) {
    std::unique_lock guard(shared.mutex);
    if (!shared.serve(*this, refused_))
      served_.emplace().wait(guard, [this] { return !this->linked(); });
    if (thrown_) std::rethrow_exception(thrown_);
    return !refused_;
  }

 private:
  void on_served(bool refused, std::exception_ptr thrown) noexcept override {
    refused_ = refused;
    thrown_ = std::move(thrown);
    served_->notify_one();
  }

  /// Made only if there is a wait.
  std::optional<std::condition_variable> served_;
  std::exception_ptr thrown_;
  bool refused_ = false;
};

}  // namespace detail

/// A `channel` that any threads may use, with or without a loop; give each its own copy. A task
/// that has to wait resumes in the poll phase, and keeps its loop alive meanwhile.
template <std::move_constructible T>
class thread_channel : public detail::ref_control<thread_channel<T>> {
  using shared = detail::locked_channel<T>;

 public:
  using send_operation = detail::thread_channel_operation<T, detail::channel_sender<T>>;
  using receive_operation = detail::thread_channel_operation<T, detail::channel_receiver<T>>;

  explicit thread_channel(std::size_t capacity) : owner_(std::make_shared<owner>(capacity)) {}
  thread_channel(const thread_channel&) noexcept = default;
  thread_channel& operator=(const thread_channel&) noexcept = default;
  ~thread_channel() = default;

  send_operation send(T&& message) const { return {owner_->state, ref_, std::move(message)}; }
  template <detail::message_source<T> Source>
  send_operation send(Source&& source) const {
    detail::refuse_temporary_closure_if<detail::doubly_destroyed_argument<Source>, Source>();
    return {owner_->state, ref_, std::in_place, std::forward<Source>(source)};
  }
  receive_operation receive() const { return {owner_->state, ref_}; }

  [[nodiscard]] bool try_send(T&& message) const {
    const std::lock_guard guard(state().mutex);
    return state().core.try_send(message) == detail::send_status::sent;
  }
  template <detail::message_source<T> Source>
  [[nodiscard]] bool try_send(Source&& source) const {
    return try_send(T(std::forward<Source>(source)));
  }

  [[nodiscard]] std::optional<T> try_receive() const {
    std::optional<T> message;
    const std::lock_guard guard(state().mutex);
    state().core.try_receive(message);
    return message;
  }

  /// For threads that have no loop. False, with `message` untouched, if the channel is closed.
  [[nodiscard]] bool blocking_send(T&& message) const {
    return detail::blocked_waiter<detail::channel_sender<T>>(std::move(message)).wait_on(state());
  }
  template <detail::message_source<T> Source>
  [[nodiscard]] bool blocking_send(Source&& source) const {
    return blocking_send(T(std::forward<Source>(source)));
  }

  [[nodiscard]] std::optional<T> blocking_receive() const {
    detail::blocked_waiter<detail::channel_receiver<T>> waiting;
    waiting.wait_on(state());
    return std::move(waiting.message);
  }

  void close() const noexcept { owner_->close(); }

  [[nodiscard]] bool is_closed() const {
    const std::lock_guard guard(state().mutex);
    return state().core.is_closed();
  }

  /// Whether awaits that begin from now on, through this copy, keep their loop alive.
  [[nodiscard]] bool has_ref() const noexcept { return ref_; }

 private:
  friend detail::ref_control<thread_channel>;

  void set_ref(bool ref) noexcept { ref_ = ref; }

  // Waiting operations share the state but not this, so the last copy's end still closes.
  struct owner {
    explicit owner(std::size_t capacity) : state(std::make_shared<shared>(capacity)) {}
    owner(owner&&) = delete;
    ~owner() { close(); }

    void close() const noexcept {
      const std::lock_guard guard(state->mutex);
      state->core.close();
    }

    std::shared_ptr<shared> state;
  };

  [[nodiscard]] shared& state() const noexcept { return *owner_->state; }

  std::shared_ptr<owner> owner_;
  bool ref_ = true;
};

}  // namespace rondo
