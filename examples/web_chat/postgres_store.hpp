#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <rondo/http/error.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "pg/pool.hpp"
#include "sql.hpp"
#include "store.hpp"

namespace chat {

/// Keeps everything in PostgreSQL, where any number of instances share it. NOTIFY only wakes the
/// instances up; each reads the messages from the table, so a lost notification loses nothing.
class postgres_store final : public store {
 public:
  /// Creates the tables if they are missing. It throws if the database cannot be reached.
  static rondo::task<std::unique_ptr<store>> open(std::string url, rondo::delay timeout) {
    const auto created =
        co_await rondo::as_result(rondo::with_timeout(start_timeout, create_schema(url)));
    if (!created) throw pg::error(created.error().message());
    co_return std::make_unique<postgres_store>(std::move(url), timeout);
  }

  postgres_store(std::string url, rondo::delay timeout)
      : url_(std::move(url)), timeout_(timeout), pool_(url_, {.timeout = timeout}) {}

  rondo::task<message_id> add(const message& draft, const std::string& key,
                              const std::string& file) override {
    const pg::result rows = co_await query(sql::add, draft.room, key, draft.author, draft.text,
                                           draft.file_size.value_or(-1), pg::bytes{file});
    co_return rows.integer(0, 0);
  }

  rondo::task<> follow(message_id after, listener deliver) override {
    for (auto pause = shortest_pause;; pause = std::min(2 * pause, longest_pause)) {
      try {
        pg::connection link = co_await rondo::with_timeout(timeout_, pg::connect(url_));
        // LISTEN comes before the first read, so that no message can fall between the two.
        co_await rondo::with_timeout(timeout_, link.query(sql::listen));
        while (true) {
          co_await catch_up(link, after, deliver);
          pause = shortest_pause;
          // Reading without a notification too finds a connection that died silently.
          static_cast<void>(co_await rondo::when_any(link.notified(), rondo::sleep(heartbeat)));
        }
      } catch (const std::runtime_error& failure) {
        rondo::write_log(rondo::log_level::warning, std::string("LISTEN: ") + failure.what());
      }
      co_await rondo::sleep(pause);
    }
  }

  rondo::task<message_id> last_id() override {
    const pg::result rows = co_await query(sql::last_id);
    co_return rows.integer(0, 0);
  }

  rondo::task<message_id> id_before_newest(const std::string& room, std::int64_t count) override {
    const pg::result rows = co_await query(sql::id_before_newest, room, count);
    co_return rows.size() > 0 ? rows.integer(0, 0) : 0;
  }

  rondo::task<std::vector<message>> history(const std::string& room, message_id after,
                                            message_id until) override {
    const pg::result rows = co_await query(sql::history, room, after, until, page_size);
    std::vector<message> page;
    for (int row = 0; row < rows.size(); ++row) page.push_back(to_message(rows, row));
    co_return page;
  }

  rondo::task<std::vector<std::string>> active_rooms() override {
    const pg::result rows = co_await query(sql::active_rooms, max_listed_rooms);
    std::vector<std::string> rooms;
    for (int row = 0; row < rows.size(); ++row) rooms.push_back(rows.text(row, 0));
    co_return rooms;
  }

  rondo::task<std::optional<message>> find_file(message_id id) override {
    const pg::result rows = co_await query(sql::find_file, id);
    if (rows.size() == 0) co_return std::nullopt;
    co_return to_message(rows, 0);
  }

  rondo::task<std::string> read_file(message_id id, std::int64_t offset,
                                     std::int64_t count) override {
    const pg::result rows = co_await query(sql::read_file, id, offset, count);
    if (rows.size() == 0) co_return std::string();
    co_return rows.bytes(0, 0);
  }

 private:
  static constexpr std::chrono::seconds start_timeout{10};
  static constexpr std::chrono::seconds heartbeat{10};
  static constexpr std::chrono::milliseconds shortest_pause{50};
  static constexpr std::chrono::milliseconds longest_pause{2000};

  static rondo::task<> create_schema(std::string url) {
    pg::connection link = co_await pg::connect(std::move(url));
    co_await link.query(sql::create_schema);
  }

  /// The cause of a failure goes to the log, and not to the user.
  template <class... Values>
  rondo::task<pg::result> query(const char* statement, Values... values) {
    try {
      co_return co_await pool_.query(statement, pg::parameters(values...));
    } catch (const std::runtime_error& failure) {
      rondo::write_log(rondo::log_level::warning, failure.what());
      throw rondo::http::status_error(503, "The database is busy or unavailable; try again");
    }
  }

  rondo::task<> catch_up(pg::connection& link, message_id& seen, const listener& deliver) {
    for (bool more = true; more;) {
      const pg::result rows = co_await rondo::with_timeout(
          timeout_, link.query(sql::messages_after, pg::parameters(seen, page_size)));
      for (int row = 0; row < rows.size(); ++row) {
        const message next = to_message(rows, row);
        seen = next.id;
        deliver(next);
      }
      more = rows.size() == page_size;
    }
  }

  static message to_message(const pg::result& rows, int row) {
    message read{rows.integer(row, 0), rows.integer(row, 1), rows.text(row, 2), rows.text(row, 3),
                 rows.text(row, 4)};
    if (!rows.text(row, 5).empty()) read.file_size = rows.integer(row, 5);
    return read;
  }

  std::string url_;
  rondo::delay timeout_;
  pg::pool pool_;
};

}  // namespace chat
