#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <rondo/sync.hpp>
#include <rondo/websocket.hpp>
#include <string>
#include <vector>

#include "protocol.hpp"
#include "store.hpp"

namespace chat {

/// Passes stored messages to this instance's connections. Its own users' posts also come by way of
/// the store, so every instance shows one order.
class hub {
 public:
  static constexpr std::size_t max_open_rooms = 500;
  static constexpr std::int64_t first_history = 50;

  hub(store& messages, message_id last_id) : store_(messages), published_(last_id) {}

  /// Publishes new messages until it is cancelled.
  rondo::task<> run() {
    return store_.follow(published_, [this](const message& next) { publish(next); });
  }

  /// Sends `peer` the room's messages after that id, or else its newest ones, and then all that
  /// follow, until the connection closes.
  rondo::task<> feed(rondo::websocket::connection& peer, const std::string& name,
                     std::optional<message_id> after) {
    const visit visiting(rooms_, name);
    room& joined = visiting.place->second;
    message_id sent = co_await starting_point(name, after);
    // Another instance may have been ahead of this one, and the topic must not repeat what it sent.
    co_await advanced_.wait([&] { return published_ >= sent; });
    // Messages are published while the history is read, so this goes on until it has those too.
    for (message_id until = published_; sent < until; until = std::max(until, joined.last_id)) {
      const std::vector<message> page = co_await store_.history(name, sent, until);
      for (const message& each : page) co_await peer.send_text(message_frame(each));
      sent = std::ssize(page) == store::page_size ? page.back().id : until;
    }
    // No await comes between the loop's last check and this, so there is no gap.
    const rondo::websocket::subscription membership = joined.topic.subscribe(peer);
    co_await peer.send_text(live_frame);
    co_await peer.closed();
  }

 private:
  struct room {
    rondo::websocket::topic topic;
    /// Of the last message that was published in it.
    message_id last_id = 0;
    std::size_t visitors = 0;
  };

  using room_map = std::map<std::string, room>;

  /// A room is open for as long as it has a visit.
  struct visit {
    visit(room_map& all, const std::string& name) : rooms(all) {
      if (rooms.size() >= max_open_rooms && !rooms.contains(name))
        throw rondo::http::status_error(503, "Too many rooms are open");
      place = rooms.try_emplace(name).first;
      ++place->second.visitors;
    }
    visit(visit&&) = delete;
    ~visit() {
      if (--place->second.visitors == 0) rooms.erase(place);
    }

    room_map& rooms;
    room_map::iterator place;
  };

  rondo::task<message_id> starting_point(const std::string& name, std::optional<message_id> after) {
    if (!after) co_return co_await store_.id_before_newest(name, first_history);
    // An id that was never given out would be waited for in vain.
    const message_id last = co_await store_.last_id();
    co_return std::min(*after, last);
  }

  void publish(const message& next) {
    published_ = next.id;
    if (const auto open = rooms_.find(next.room); open != rooms_.end()) {
      open->second.last_id = next.id;
      open->second.topic.publish_text(message_frame(next));
    }
    advanced_.notify_all();
  }

  store& store_;
  room_map rooms_;
  message_id published_;
  rondo::condition advanced_;
};

}  // namespace chat
