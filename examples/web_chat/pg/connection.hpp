#pragma once

#include <libpq-fe.h>

#include <array>
#include <chrono>
#include <exception>
#include <memory>
#include <rondo/core.hpp>
#include <rondo/io/readiness.hpp>
#include <rondo/pool.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <utility>

#include "parameters.hpp"
#include "result.hpp"

namespace pg {

/// A libpq connection that never blocks the loop, for one task at a time. Nothing here has a
/// deadline; use `rondo::with_timeout`.
class connection {
 public:
  using handle = std::shared_ptr<PGconn>;

  /// Takes one that is established; see `connect`.
  explicit connection(handle link) : link_(std::move(link)), socket_(PQsocket(link_.get())) {
    if (PQsetnonblocking(link_.get(), 1) != 0) fail();
  }

  /// Runs one statement. Cancelling cancels it on the server too and closes this connection, but
  /// the statement may have committed by then.
  rondo::task<result> query(const char* sql, parameters values = parameters()) {
    if (!values.send(link_.get(), sql)) fail();
    // A catch block cannot await, so the failure is kept until the server has been told.
    std::exception_ptr failure;
    result rows;
    try {
      co_await flush();
      rows = co_await receive();
    } catch (...) {
      failure = std::current_exception();
    }
    if (failure) {
      co_await rondo::shield(abandon_query());
      std::rethrow_exception(failure);
    }
    rows.throw_if_failed();
    co_return rows;
  }

  /// Waits for a NOTIFY, and discards all that have come. Cancelling loses none.
  rondo::task<> notified() {
    bool found = discard_notifications();
    while (!found) {
      co_await socket_.readable();
      consume_input();
      found = discard_notifications();
    }
  }

  /// Whether it is open, with no statement or transaction under way.
  [[nodiscard]] bool is_reusable() noexcept {
    // A server that shuts down sends a message and then closes, which takes two reads to see.
    for (int reads = 0; reads < 2; ++reads)
      if (PQconsumeInput(link_.get()) == 0) return false;
    return PQtransactionStatus(link_.get()) == PQTRANS_IDLE;
  }

 private:
  static constexpr std::chrono::seconds cancel_timeout{1};

  rondo::task<> flush() {
    for (int unsent = PQflush(link_.get()); unsent != 0; unsent = PQflush(link_.get())) {
      if (unsent < 0) fail();
      // The server may be blocked in a write of its own, and read no more until that is taken.
      co_await rondo::when_any(socket_.readable(), socket_.writable());
      consume_input();
    }
  }

  /// Reads up to the server's ReadyForQuery, and gives the statement's result.
  rondo::task<result> receive() {
    result last;
    while (true) {
      while (PQisBusy(link_.get()) != 0) {
        co_await socket_.readable();
        consume_input();
      }
      PGresult* const next = PQgetResult(link_.get());
      if (next == nullptr) co_return last;
      last = result(next);
    }
  }

  /// Closing alone would leave the statement running. The connection is never used again, since a
  /// CancelRequest that arrives late would hit the next statement.
  rondo::task<> abandon_query() {
    // PQcancel blocks until the server has answered on a new connection.
    static const rondo::thread_pool threads("pg-cancel", 4);
    const std::shared_ptr<PGcancel> request(PQgetCancel(link_.get()), &PQfreeCancel);
    socket_ = rondo::fd_watcher();
    link_.reset();
    if (!request) co_return;
    const auto sent = co_await rondo::as_result(
        rondo::with_timeout(cancel_timeout, threads.run_abandonable(send_cancel, request)));
    if (!sent.value_or(false))
      rondo::write_log(rondo::log_level::warning, "PostgreSQL: could not cancel a statement");
  }

  static bool send_cancel(const std::shared_ptr<PGcancel>& request) {
    std::array<char, 256> problem{};
    return PQcancel(request.get(), problem.data(), problem.size()) == 1;
  }

  bool discard_notifications() noexcept {
    bool found = false;
    while (PGnotify* const next = PQnotifies(link_.get())) {
      PQfreemem(next);
      found = true;
    }
    return found;
  }

  void consume_input() {
    if (PQconsumeInput(link_.get()) == 0) fail();
  }

  [[noreturn]] void fail() const { throw error(PQerrorMessage(link_.get())); }

  /// Null once a query was abandoned; libpq's calls then fail.
  handle link_;
  rondo::fd_watcher socket_;
};

}  // namespace pg
