#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <rondo/base/fifo.hpp>
#include <rondo/base/intrusive_list.hpp>
#include <type_traits>
#include <utility>

namespace rondo::detail {

/// Someone who waits on a channel. It is out of the queue by the time it is told.
class channel_waiter : public list_hook<channel_waiter> {
 public:
  /// `refused` says that a send met a closed channel; `failure`, that moving its message threw.
  virtual void on_served(bool refused, std::exception_ptr failure) noexcept = 0;

 protected:
  channel_waiter() noexcept = default;
  channel_waiter(channel_waiter&&) noexcept = default;
  ~channel_waiter() = default;
};

/// A message on offer: the sender's own object, which is moved from only once it is accepted, or
/// a copy.
template <std::move_constructible T>
class offer {
 public:
  explicit offer(T&& message) noexcept {
    if constexpr (std::is_trivially_copyable_v<T>)
      copy_.emplace(std::move(message));
    else
      borrowed_ = std::addressof(message);
  }
  template <class Source>
  offer(std::in_place_t tag, Source&& source) : copy_(tag, std::forward<Source>(source)) {}

  [[nodiscard]] T& message() noexcept { return copy_ ? *copy_ : *borrowed_; }

 private:
  T* borrowed_ = nullptr;
  std::optional<T> copy_;
};

template <std::move_constructible T>
class channel_sender : public channel_waiter, public offer<T> {
 public:
  using offer<T>::offer;
  explicit channel_sender(offer<T>&& made) : offer<T>(std::move(made)) {}

 protected:
  channel_sender(channel_sender&&) = default;
  ~channel_sender() = default;
};

template <std::move_constructible T>
class channel_receiver : public channel_waiter {
 public:
  std::optional<T> message;

 protected:
  channel_receiver() noexcept = default;
  channel_receiver(channel_receiver&&) = default;
  ~channel_receiver() = default;
};

enum class send_status : std::uint8_t { sent, full, closed };

/// A bounded queue with its waiting senders and receivers. A message is always in exactly one
/// place: with its sender, in the queue, or with a receiver that has already finished.
template <std::move_constructible T>
class channel_core {
 public:
  explicit channel_core(std::size_t capacity) noexcept : capacity_(capacity) {}

  [[nodiscard]] std::size_t size() const noexcept { return queue_.size(); }
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] bool is_closed() const noexcept { return closed_; }

  [[gnu::always_inline]] send_status try_send(T& message) {
    if (closed_) return send_status::closed;
    if (!receivers_.empty()) return hand_to_receiver(message);
    if (queue_.size() == capacity_) return send_status::full;
    queue_.push(std::move(message));
    return send_status::sent;
  }

  /// False if a receiver would have to wait.
  [[gnu::always_inline]] bool try_receive(std::optional<T>& into) {
    if (!queue_.empty()) {
      into.emplace(std::move(queue_[0]));
      queue_.pop();
      if (!senders_.empty()) accept_next([this](T& message) { queue_.push(std::move(message)); });
      return true;
    }
    return accept_next([&into](T& message) { into.emplace(std::move(message)); }) || closed_;
  }

  void enqueue(channel_sender<T>& sender) noexcept { senders_.push_back(sender); }
  void enqueue(channel_receiver<T>& receiver) noexcept { receivers_.push_back(receiver); }

  void close() noexcept {
    closed_ = true;
    while (channel_waiter* const next = senders_.pop_front()) next->on_served(true, nullptr);
    while (channel_waiter* const next = receivers_.pop_front()) next->on_served(false, nullptr);
  }

 private:
  send_status hand_to_receiver(T& message) {
    receivers_.front().message.emplace(std::move(message));
    receivers_.pop_front()->on_served(false, nullptr);
    return send_status::sent;
  }

  [[gnu::noinline]] bool accept_next(std::invocable<T&> auto take) noexcept {
    while (channel_sender<T>* const sender = senders_.pop_front()) {
      try {
        take(sender->message());
        sender->on_served(false, nullptr);
        return true;
      } catch (...) {
        sender->on_served(false, std::current_exception());
      }
    }
    return false;
  }

  fifo<T> queue_;
  intrusive_list<channel_sender<T>, channel_waiter> senders_;
  intrusive_list<channel_receiver<T>, channel_waiter> receivers_;
  std::size_t capacity_;
  bool closed_ = false;
};

/// Anything but an rvalue `T` that a message can be made from.
template <class Source, class T>
concept message_source = !std::same_as<Source, T> && std::convertible_to<Source, T>;

}  // namespace rondo::detail
