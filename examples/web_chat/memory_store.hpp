#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <ranges>
#include <rondo/sync.hpp>
#include <string>
#include <utility>
#include <vector>

#include "store.hpp"

namespace chat {

/// Keeps the newest messages and files of one process, and forgets the oldest.
class memory_store final : public store {
 public:
  static constexpr std::size_t max_messages = 5000;
  static constexpr std::size_t max_file_bytes = std::size_t{64} << 20;

  rondo::task<message_id> add(const message& draft, const std::string& key,
                              const std::string& file) override {
    const auto [known, is_new] = ids_.try_emplace({draft.room, key}, last_id_ + 1);
    if (!is_new) co_return known->second;
    entries_.push_back({draft, known});
    message& added = entries_.back().content;
    added.id = ++last_id_;
    added.time = since_1970<std::chrono::milliseconds>();
    if (added.file_size) {
      files_.emplace(added.id, file);
      file_bytes_ += file.size();
    }
    forget_oldest();
    if (deliver_) deliver_(added);
    co_return last_id_;
  }

  rondo::task<> follow(message_id after, listener deliver) override {
    for (const entry& each : entries_)
      if (each.content.id > after) deliver(each.content);
    deliver_ = std::move(deliver);
    const rondo::event never;
    co_await rondo::finally(never, [this] { deliver_ = nullptr; });
  }

  rondo::task<message_id> last_id() override { co_return last_id_; }

  rondo::task<message_id> id_before_newest(const std::string& room, std::int64_t count) override {
    for (const entry& each : std::views::reverse(entries_))
      if (each.content.room == room && count-- == 0) co_return each.content.id;
    co_return 0;
  }

  rondo::task<std::vector<message>> history(const std::string& room, message_id after,
                                            message_id until) override {
    std::vector<message> page;
    for (const entry& each : entries_) {
      if (each.content.id > until || std::ssize(page) == page_size) break;
      if (each.content.id > after && each.content.room == room) page.push_back(each.content);
    }
    co_return page;
  }

  rondo::task<std::vector<std::string>> active_rooms() override {
    std::vector<std::string> rooms;
    for (const entry& each : std::views::reverse(entries_)) {
      if (std::ranges::count(rooms, each.content.room) == 0) rooms.push_back(each.content.room);
      if (std::ssize(rooms) == max_listed_rooms) break;
    }
    co_return rooms;
  }

  rondo::task<std::optional<message>> find_file(message_id id) override {
    if (!files_.contains(id)) co_return std::nullopt;
    co_return entries_[static_cast<std::size_t>(id - entries_.front().content.id)].content;
  }

  rondo::task<std::string> read_file(message_id id, std::int64_t offset,
                                     std::int64_t count) override {
    const auto file = files_.find(id);
    if (file == files_.end()) co_return std::string();
    co_return file->second.substr(static_cast<std::size_t>(offset),
                                  static_cast<std::size_t>(count));
  }

 private:
  /// By room and key.
  using id_map = std::map<std::pair<std::string, std::string>, message_id>;

  struct entry {
    message content;
    id_map::iterator key;
  };

  template <class Unit>
  static std::int64_t since_1970() {
    return std::chrono::floor<Unit>(std::chrono::system_clock::now().time_since_epoch()).count();
  }

  void forget_oldest() {
    if (entries_.size() > max_messages) {
      forget_file(entries_.front().content.id);
      ids_.erase(entries_.front().key);
      entries_.pop_front();
    }
    while (file_bytes_ > max_file_bytes) forget_file(files_.begin()->first);
  }

  void forget_file(message_id id) {
    if (const auto file = files_.extract(id)) file_bytes_ -= file.mapped().size();
  }

  std::deque<entry> entries_;
  id_map ids_;
  std::map<message_id, std::string> files_;
  std::size_t file_bytes_ = 0;
  /// Ids start at the clock, so a page that outlives a restart takes no new message for an old one.
  message_id last_id_ = since_1970<std::chrono::microseconds>();
  listener deliver_;
};

}  // namespace chat
