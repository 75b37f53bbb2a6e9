#pragma once

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/job.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/client/options.hpp>
#include <rondo/http/h1/client_connection.hpp>
#include <rondo/http/url.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/net/connector.hpp>
#include <rondo/sync/semaphore.hpp>
#include <rondo/time/sleep.hpp>
#include <rondo/time/timeout.hpp>
#include <string>
#include <utility>

namespace rondo::http::internal {

/// Makes connections, and keeps those that are idle. It keeps nothing alive.
template <class = void>
class connection_pool : public std::enable_shared_from_this<connection_pool<>> {
 public:
  connection_pool(const client_options& limits, connector dial)
      : options(limits), turns(limits.max_connections), dial_(std::move(dial)) {
    if (limits.max_connections == 0) throw usage_error("rondo: max_connections cannot be 0");
    if (limits.protocol.make != nullptr) other_protocol = limits.protocol.make();
  }
  connection_pool(connection_pool&&) = delete;
  ~connection_pool() {
    try {
      if (sweeping_) sweeper_.cancel();
    } catch (const usage_error&) {  // NOLINT(bugprone-empty-catch): a forked child just lets go.
    }
  }

  /// The one that was used last, or null.
  [[nodiscard]] connection_ptr take(const std::string& origin) {
    while (true) {
      auto found = idle_.upper_bound(origin);
      if (found == idle_.begin()) return nullptr;
      --found;
      if (found->first != origin) return nullptr;
      connection_ptr connection = std::move(found->second.connection);
      idle_.erase(found);
      if (connection->is_quiet()) return connection;
    }
  }

  void keep(std::string origin, connection_ptr connection) {
    connection->input().trim();
    const auto place = idle_.emplace(std::move(origin), entry());
    entry& added = place->second;
    added.connection = std::move(connection);
    added.expiry = options.idle_timeout.after(now());
    added.place = place;
    by_age_.push_back(added);
    if (idle_.size() > options.max_idle_connections) idle_.erase(by_age_.front().place);
    if (!std::exchange(sweeping_, true)) sweeper_ = spawn_background(sweep, this->weak_from_this());
  }

  /// Holds the turn of a response until its body is first read. If that does not happen soon, the
  /// turn is released: the program may be waiting for the other requests, as in a `when_all`.
  [[nodiscard]] std::shared_ptr<permit> park(permit turn) {
    auto parked = std::make_shared<permit>(std::move(turn));
    parked_.push_back({parked, now() + parking_time});
    if (parking_timer_.done())
      parking_timer_ =
          spawn_background(release_parked, this->weak_from_this(), parked_.front().expiry);
    return parked;
  }

  [[nodiscard]] connection_ptr adopt(any_stream connected) const {
    return std::make_unique<client_connection>(std::move(connected), options.write_timeout);
  }

  /// See `origin::alpn`.
  task<any_stream> connect(const url& to, const char* alpn = "") const {
    if (to.is_secure() && !dial_.has_tls())
      throw error(make_error_code(std::errc::protocol_not_supported),
                  "reach " + to.origin() + " without rondo::https::client");
    try {
      task<any_stream> dialling = dial_({to.host(), to.port(), to.is_secure(), alpn});
      co_return co_await with_timeout(options.connect_timeout, std::move(dialling));
    } catch (const error& failure) {
      if (failure.code() != rondo::errc::timed_out) throw;
      throw error(failure.code(), "connect to " + to.origin());
    }
  }

  const client_options options;
  semaphore turns;
  /// Null if only HTTP/1.1 is spoken.
  std::unique_ptr<multiplexer> other_protocol;

 private:
  struct entry : lowlevel::list_hook<entry> {
    connection_ptr connection;
    time_point expiry;
    typename std::multimap<std::string, entry>::iterator place;
  };

  struct parked_turn {
    std::weak_ptr<permit> turn;
    time_point expiry;
  };

  static constexpr std::chrono::milliseconds parking_time{50};

  static task<> release_parked(std::weak_ptr<connection_pool> pool, time_point first) {
    for (std::optional next = first; next;) {
      co_await sleep_until(*next).unref();
      const std::shared_ptr<connection_pool> self = pool.lock();
      next = self ? self->release_expired() : std::nullopt;
    }
  }

  // Says when the next will expire.
  std::optional<time_point> release_expired() {
    for (; !parked_.empty(); parked_.pop_front()) {
      const std::shared_ptr<permit> turn = parked_.front().turn.lock();
      if (turn && parked_.front().expiry > now()) return parked_.front().expiry;
      if (turn) turn->release();
    }
    return std::nullopt;
  }

  // Closes what has expired, and says when the next will. Nothing once none is left.
  static std::optional<time_point> expire(const std::weak_ptr<connection_pool>& pool,
                                          time_point moment) {
    const std::shared_ptr<connection_pool> self = pool.lock();
    if (!self) return std::nullopt;
    while (!self->idle_.empty() && self->by_age_.front().expiry <= moment)
      self->idle_.erase(self->by_age_.front().place);
    self->sweeping_ = !self->idle_.empty();
    if (!self->sweeping_) return std::nullopt;
    return self->by_age_.front().expiry;
  }

  static task<> sweep(std::weak_ptr<connection_pool> pool) {
    try {
      while (const std::optional<time_point> next = expire(pool, now()))
        co_await sleep_until(*next).unref();
    } catch (const cancelled&) {
      expire(pool, time_point::max());
      throw;
    }
  }

  connector dial_;
  /// By origin. Within one, and in `by_age_`, the oldest comes first.
  std::multimap<std::string, entry> idle_;
  lowlevel::intrusive_list<entry> by_age_;
  std::deque<parked_turn> parked_;
  job<> parking_timer_;
  job<> sweeper_;
  bool sweeping_ = false;
};

}  // namespace rondo::http::internal
