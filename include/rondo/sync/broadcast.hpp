#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <rondo/base/fifo.hpp>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/owned_state.hpp>
#include <string>
#include <utility>

namespace rondo {

/// Gives every message to every subscriber, within one loop. Sending never waits: the last
/// `capacity` messages are kept, and a subscriber that falls further behind misses the oldest and
/// is told so. Copies are the same channel, which closes when the last is destroyed.
template <std::copy_constructible T>
class broadcast {
  class receive_operation;

  struct state final : detail::ref_counted, detail::loop_bound {
    explicit state(std::size_t limit) noexcept : capacity(limit) {}

    void close() noexcept {
      closed = true;
      serve_all();
    }

    void serve_all() noexcept {
      while (receive_operation* const next = waiting.pop_front()) next->serve();
    }

    detail::fifo<T> kept;
    /// How many were ever sent.
    std::uint64_t sent = 0;
    std::size_t capacity;
    bool closed = false;
    detail::wait_queue<receive_operation> waiting;
  };

  struct cursor final : detail::ref_counted, detail::loop_bound {
    explicit cursor(state& from) noexcept : source(&from), next(from.sent) {}

    void close() noexcept {
      closed = true;
      if (receiver == nullptr) return;
      receiver->set_error(errc::closed);
      std::exchange(receiver, nullptr)->finish();
    }

    detail::ref_ptr<state> source;
    std::uint64_t next;
    std::uint64_t missed = 0;
    detail::operation* receiver = nullptr;
    bool closed = false;
  };

  class [[nodiscard]] receive_operation final : public detail::operation {
   public:
    explicit receive_operation(cursor& at) noexcept : cursor_(&at) {}
    receive_operation(receive_operation&&) = default;
    ~receive_operation() = default;

    [[nodiscard]] std::string describe() const override { return "receive a broadcast"; }
    std::optional<T> value() { return std::move(message_); }

    /// Ends the wait with the next message, if there is one.
    void serve() noexcept {
      cursor_->receiver = nullptr;
      try {
        take();
      } catch (...) {
        set_exception(std::current_exception());
      }
      finish();
    }

   private:
    bool start() override {
      if (cursor_->closed) return fail(errc::closed);
      if (cursor_->receiver != nullptr)
        throw usage_error("rondo: two tasks await one subscription");
      if (take()) return true;
      cursor_->receiver = this;
      cursor_->source->waiting.push_back(*this);
      return false;
    }

    bool take() {
      state& source = *cursor_->source;
      const std::uint64_t oldest = source.sent - source.kept.size();
      if (cursor_->next < oldest) {
        cursor_->missed += oldest - std::exchange(cursor_->next, oldest);
        return fail(errc::lagged);
      }
      if (cursor_->next == source.sent) return source.closed;
      message_.emplace(source.kept[cursor_->next - oldest]);
      ++cursor_->next;
      return true;
    }

    void on_cancel() noexcept override {
      cursor_->receiver = nullptr;
      operation::on_cancel();
    }

    detail::ref_ptr<cursor> cursor_;
    std::optional<T> message_;
  };

 public:
  /// One reader's place in the sequence.
  class subscription {
   public:
    /// Gives the next message; nothing once the channel is closed and this reader has caught up.
    /// If messages were missed it throws `error` (`errc::lagged`) once, and then goes on from the
    /// oldest that is kept. Cancelling loses none.
    receive_operation receive() { return receive_operation(*cursor_); }

    /// How many messages were sent that this reader has neither received nor been told it missed.
    [[nodiscard]] std::uint64_t backlog() const { return cursor_->source->sent - cursor_->next; }

    /// How many messages this reader has been told that it missed.
    [[nodiscard]] std::uint64_t missed() const { return cursor_->missed; }

   private:
    friend broadcast;
    explicit subscription(state& source) : cursor_(detail::make_owned<cursor>(source)) {}
    detail::owned_state<cursor> cursor_;
  };

  explicit broadcast(std::size_t capacity)
      : state_(std::make_shared<detail::owned_state<state>>(detail::make_owned<state>(capacity))) {
    if (capacity == 0) throw usage_error("rondo: a broadcast's capacity must be at least 1");
  }
  broadcast(const broadcast&) noexcept = default;
  broadcast& operator=(const broadcast&) noexcept = default;
  ~broadcast() = default;

  /// Receives what is sent from now on.
  [[nodiscard]] subscription subscribe() const { return subscription(**state_); }

  /// Throws `error` (`errc::closed`) if the channel is closed.
  void send(T message) const {
    state& shared = **state_;
    if (shared.closed) throw error(errc::closed, "send a broadcast");
    shared.kept.push(std::move(message));
    if (shared.kept.size() > shared.capacity) shared.kept.pop();
    ++shared.sent;
    shared.serve_all();
  }

  void close() const { (*state_)->close(); }

 private:
  std::shared_ptr<detail::owned_state<state>> state_;
};

}  // namespace rondo
