#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/closure_check.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/owned_state.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/sync/channel_core.hpp>
#include <string>
#include <utility>

namespace rondo {
namespace detail {

template <std::move_constructible T>
struct channel_state final : ref_counted, loop_bound, channel_core<T> {
  using channel_core<T>::channel_core;
};

template <std::move_constructible T, std::derived_from<channel_waiter> Waiter>
class channel_operation : public operation, protected Waiter {
 public:
  template <class... Args>
  explicit channel_operation(channel_state<T>& state, Args&&... args)
      : Waiter(std::forward<Args>(args)...), state_(&state) {}

 protected:
  channel_operation(channel_operation&&) = default;
  ~channel_operation() = default;

  [[nodiscard]] channel_state<T>& state() const noexcept { return *state_; }

 private:
  void on_cancel() noexcept final {
    Waiter::unlink();
    operation::on_cancel();
  }

  void on_served(bool refused, std::exception_ptr thrown) noexcept final {
    if (refused) set_error(errc::closed);
    set_exception(std::move(thrown));
    finish();
  }

  ref_ptr<channel_state<T>> state_;
};

template <std::move_constructible T>
class [[nodiscard]] channel_send final : public channel_operation<T, channel_sender<T>> {
 public:
  using channel_operation<T, channel_sender<T>>::channel_operation;
  [[nodiscard]] std::string describe() const override { return "send to a channel"; }

 private:
  bool start() override {
    const send_status status = this->state().try_send(this->message());
    if (status == send_status::closed) this->set_error(errc::closed);
    if (status == send_status::full) this->state().enqueue(*this);
    return status != send_status::full;
  }
};

template <std::move_constructible T>
class [[nodiscard]] channel_receive final : public channel_operation<T, channel_receiver<T>> {
 public:
  using channel_operation<T, channel_receiver<T>>::channel_operation;
  [[nodiscard]] std::string describe() const override { return "receive from a channel"; }
  std::optional<T> value() { return std::move(this->message); }

 private:
  bool start() override {
    if (this->state().try_receive(this->message)) return true;
    this->state().enqueue(*this);
    return false;
  }
};

/// A channel for one await.
template <std::move_constructible T>
class channel_ticket {
 public:
  explicit channel_ticket(channel_state<T>& state) noexcept : state_(&state) {}
  channel_ticket(channel_ticket&&) noexcept = default;
  [[gnu::always_inline]] ~channel_ticket() = default;

  [[nodiscard]] channel_state<T>& channel() const {
    if (!state_ || used) throw_awaited_twice();
    return *state_;
  }
  [[nodiscard]] channel_state<T>& use() {
    channel_state<T>& state = channel();
    used = true;
    return state;
  }

  bool used = false;

 private:
  ref_ptr<channel_state<T>> state_;
};

template <std::move_constructible T>
class [[nodiscard]] quick_send {
 public:
  template <class... Args>
  explicit quick_send(channel_state<T>& to, Args&&... message)
      : ticket_(to), offer_(std::forward<Args>(message)...) {}

  bool try_now() {
    return ticket_.used = ticket_.channel().try_send(offer_.message()) == send_status::sent;
  }
  void value() const noexcept {}

 private:
  friend channel_send<T> operation_for(quick_send& self) {
    return channel_send<T>(self.ticket_.use(), std::move(self.offer_));
  }

  channel_ticket<T> ticket_;
  offer<T> offer_;
};

template <std::move_constructible T>
class [[nodiscard]] quick_receive {
 public:
  explicit quick_receive(channel_state<T>& from) noexcept : ticket_(from) {}

  bool try_now() { return ticket_.used = ticket_.channel().try_receive(message_); }
  std::optional<T> value() { return std::move(message_); }

 private:
  friend channel_receive<T> operation_for(quick_receive& self) {
    return channel_receive<T>(self.ticket_.use());
  }

  channel_ticket<T> ticket_;
  std::optional<T> message_;
};

}  // namespace detail

/// A bounded first-in, first-out queue between tasks of one loop. Copies of a channel are the same
/// channel, which closes when the last is destroyed. Waiting on it keeps nothing alive.
template <std::move_constructible T>
class channel {
  using state = detail::channel_state<T>;

 public:
  /// With a capacity of 0, each sender waits for a receiver.
  explicit channel(std::size_t capacity)
      : state_(std::make_shared<detail::owned_state<state>>(detail::make_owned<state>(capacity))) {}
  // No move: a channel is never empty.
  channel(const channel&) noexcept = default;
  channel& operator=(const channel&) noexcept = default;
  ~channel() = default;

  /// Waits for room. `message` is moved from only on success, and must outlive the await. Throws
  /// `error` (`errc::closed`) if the channel is closed first.
  detail::quick_send<T> send(T&& message) const {
    return detail::quick_send<T>(core(), std::move(message));
  }
  /// Sends a copy of `source`, or a `T` made from it.
  template <detail::message_source<T> Source>
  detail::quick_send<T> send(Source&& source) const {
    detail::refuse_temporary_closure_if<detail::doubly_destroyed_argument<Source>, Source>();
    return detail::quick_send<T>(core(), std::in_place, std::forward<Source>(source));
  }

  /// Gives the next message; nothing once the channel is closed and drained. Cancelling loses none.
  detail::quick_receive<T> receive() const { return detail::quick_receive<T>(core()); }

  /// False, with `message` untouched, if the channel is full or closed.
  [[nodiscard]] bool try_send(T&& message) const {
    return core().try_send(message) == detail::send_status::sent;
  }
  template <detail::message_source<T> Source>
  [[nodiscard]] bool try_send(Source&& source) const {
    return try_send(T(std::forward<Source>(source)));
  }

  [[nodiscard]] std::optional<T> try_receive() const {
    std::optional<T> message;
    core().try_receive(message);
    return message;
  }

  /// Fails waiting and later senders. What is queued can still be received.
  void close() const { core().close(); }

  [[nodiscard]] bool is_closed() const { return core().is_closed(); }
  [[nodiscard]] std::size_t size() const { return core().size(); }
  [[nodiscard]] std::size_t capacity() const { return core().capacity(); }

 private:
  [[nodiscard]] state& core() const { return **state_; }

  std::shared_ptr<detail::owned_state<state>> state_;
};

}  // namespace rondo
