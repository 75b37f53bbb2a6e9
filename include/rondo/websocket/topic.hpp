#pragma once

#include <cstddef>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/websocket/connection.hpp>
#include <string_view>
#include <thread>
#include <utility>

namespace rondo::websocket {

/// A connection's place in a `topic`, until this is destroyed. It may outlive both.
class [[nodiscard]] subscription : private lowlevel::list_hook<subscription> {
 public:
  subscription() noexcept = default;
  subscription(subscription&& other) noexcept : list_hook(), state_(std::move(other.state_)) {
    take_place_of(other);
  }
  subscription& operator=(subscription other) noexcept {
    const subscription ended(std::move(*this));
    take_place_of(other);
    state_ = std::move(other.state_);
    return *this;
  }
  ~subscription() {
    if (state_) state_->stop_sharing();
  }

 private:
  friend class topic;
  friend lowlevel::intrusive_list<subscription>;

  internal::state_ptr state_;
};

/// Sends each message to many connections of one loop. The message is framed once and shared. A
/// subscriber gets all that was published in one turn of the loop in one write, in order with what
/// other topics and its own tasks sent. One that is more than `max_backlog` behind is closed.
class topic {
 public:
  subscription subscribe(connection& peer) {
    if (thread_ == std::thread::id()) thread_ = std::this_thread::get_id();
    require_own_thread();
    seal();
    subscription made;
    made.state_ = internal::connection_access::state_of(peer);
    subscribers_.push_back(made);
    return made;
  }

  /// These never wait, and give how many connections the message was queued for. They leave out
  /// `except`, which is usually the sender. Text that is not UTF-8 throws `error`.
  std::size_t publish(const message& whole, const connection* except = nullptr) {
    return publish(whole.type, whole.data, except);
  }
  std::size_t publish_text(std::string_view text, const connection* except = nullptr) {
    return publish(message_type::text, text, except);
  }
  std::size_t publish_binary(const_bytes bytes, const connection* except = nullptr) {
    return publish(message_type::binary, bytes.view(), except);
  }

  /// Whether it has no subscription.
  [[nodiscard]] bool empty() const noexcept { return subscribers_.empty(); }

 private:
  std::size_t publish(message_type type, std::string_view data, const connection* except) {
    require_own_thread();
    const internal::shared_frame shared = internal::message_frame(role::server, type, data);
    const auto* const skipped =
        except != nullptr ? internal::connection_access::state_of(*except).get() : nullptr;
    if (skipped == skipped_ && !growing_.empty() &&
        growing_.front().bytes().size() + shared->bytes().size() <= buffer::receive_size) {
      growing_.front().extend(*shared);
      return audience_;
    }
    seal();
    growing_.push_back(*shared);
    skipped_ = skipped;
    audience_ = 0;
    for (const subscription& each : subscribers_)
      if (each.state_.get() != skipped && each.state_->publish(shared)) ++audience_;
    return audience_;
  }

  void seal() noexcept {
    if (!growing_.empty()) growing_.front().seal();
  }

  void require_own_thread() const {
    if (thread_ != std::thread::id() && thread_ != std::this_thread::get_id())
      throw usage_error(
          "rondo: a topic belongs to the thread of its first subscriber; give each loop its own");
  }

  lowlevel::intrusive_list<subscription> subscribers_;
  /// The last frame, while later ones can be added to it. So a burst visits each subscriber once.
  lowlevel::intrusive_list<internal::frame> growing_;
  /// Whom that frame left out, and how many it was queued for.
  const internal::connection_state* skipped_ = nullptr;
  std::size_t audience_ = 0;
  std::thread::id thread_;
};

}  // namespace rondo::websocket
