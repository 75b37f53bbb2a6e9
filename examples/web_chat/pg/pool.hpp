#pragma once

#include <chrono>
#include <cstddef>
#include <rondo/core.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <string>
#include <utility>
#include <vector>

#include "connect.hpp"

namespace pg {

struct pool_options {
  std::size_t max_connections = 8;
  /// With this many queries waiting for a connection, the next fails at once.
  std::size_t max_waiting = 1000;
  /// For the wait, any connecting and the statement together.
  rondo::delay timeout = std::chrono::seconds(5);
};

/// Connections for the tasks of one loop. They are opened on demand and dropped when they fail, so
/// the pool recovers from a restart of the server by itself. It must outlive its queries.
class pool {
 public:
  pool(std::string url, pool_options options)
      : url_(std::move(url)),
        timeout_(options.timeout),
        admitted_(options.max_connections + options.max_waiting),
        running_(options.max_connections) {}

  /// Runs one statement as a transaction of its own. It is never repeated, since one that failed
  /// with its connection may have committed.
  rondo::task<result> query(const char* sql, parameters values = parameters()) {
    const rondo::permit admission = admitted_.try_acquire();
    if (!admission) throw error("too many queries are waiting for a connection");
    co_return co_await rondo::with_timeout(timeout_, run(sql, std::move(values)));
  }

 private:
  rondo::task<result> run(const char* sql, parameters values) {
    const rondo::permit turn = co_await running_.acquire();
    connection link = co_await take();
    result rows = co_await link.query(sql, std::move(values));
    idle_.push_back(std::move(link));
    co_return rows;
  }

  rondo::task<connection> take() {
    while (!idle_.empty()) {
      connection link = std::move(idle_.back());
      idle_.pop_back();
      if (link.is_reusable()) co_return link;
    }
    co_return co_await pg::connect(url_);
  }

  std::string url_;
  rondo::delay timeout_;
  rondo::semaphore admitted_;
  rondo::semaphore running_;
  std::vector<connection> idle_;
};

}  // namespace pg
