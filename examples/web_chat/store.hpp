#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <rondo/core/task.hpp>
#include <string>
#include <vector>

namespace chat {

/// Ids grow over all rooms, and no message becomes visible before one with a lower id.
using message_id = std::int64_t;

struct message {
  /// The store sets these two. The time is in milliseconds since 1970.
  message_id id = 0;
  std::int64_t time = 0;
  std::string room{};
  std::string author{};
  /// For an upload, the file's name.
  std::string text{};
  std::optional<std::int64_t> file_size{};
};

/// Where messages and files are kept. A call that may work later throws `http::status_error` with
/// 503. Arguments must outlive the await.
class store {
 public:
  using listener = std::function<void(const message&)>;

  static constexpr std::int64_t page_size = 100;
  static constexpr std::int64_t max_listed_rooms = 20;

  store() = default;
  store(store&&) = delete;
  virtual ~store() = default;

  /// Stores a message, with its file if it has a `file_size`, and gives its id. If the room has a
  /// message with this `key` already, it gives that one's id and stores nothing.
  virtual rondo::task<message_id> add(const message& draft, const std::string& key,
                                      const std::string& file) = 0;

  /// Until it is cancelled, calls `deliver` once for each message after that id, in order.
  virtual rondo::task<> follow(message_id after, listener deliver) = 0;

  /// The id of the newest message; with none, one that is below all to come.
  virtual rondo::task<message_id> last_id() = 0;

  /// The id that the room's newest `count` messages come after.
  virtual rondo::task<message_id> id_before_newest(const std::string& room, std::int64_t count) = 0;

  /// The room's first `page_size` messages with `after < id <= until`, in order.
  virtual rondo::task<std::vector<message>> history(const std::string& room, message_id after,
                                                    message_id until) = 0;

  /// The rooms that were last written in, the latest first.
  virtual rondo::task<std::vector<std::string>> active_rooms() = 0;

  /// The message of an upload, if its file is kept.
  virtual rondo::task<std::optional<message>> find_file(message_id id) = 0;

  /// Up to `count` bytes of that file; none if it has gone.
  virtual rondo::task<std::string> read_file(message_id id, std::int64_t offset,
                                             std::int64_t count) = 0;
};

}  // namespace chat
