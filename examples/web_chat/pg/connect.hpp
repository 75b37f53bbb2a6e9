#pragma once

#include <libpq-fe.h>

#include <array>
#include <new>
#include <rondo/core.hpp>
#include <rondo/io/readiness.hpp>
#include <rondo/pool.hpp>
#include <string>
#include <utility>

#include "connection.hpp"

namespace pg {

// libpq's default writes to stderr, which can block.
inline void log_notice(void* /*unused*/, const char* text) noexcept {
  rondo::write_log(rondo::log_level::info, error(text).what());
}

inline connection::handle start_connecting(const std::string& url) {
  const std::array<const char*, 3> keys{"dbname", "client_encoding", nullptr};
  const std::array<const char*, 3> values{url.c_str(), "UTF8", nullptr};
  connection::handle link(PQconnectStartParams(keys.data(), values.data(), 1), &PQfinish);
  if (!link) throw std::bad_alloc();
  if (PQstatus(link.get()) == CONNECTION_BAD) throw error(PQerrorMessage(link.get()));
  PQsetNoticeProcessor(link.get(), log_notice, nullptr);
  return link;
}

inline PostgresPollingStatusType continue_connecting(const connection::handle& link) {
  return PQconnectPoll(link.get());
}

/// Opens a connection to `url`, which is any connection string that libpq takes.
inline rondo::task<connection> connect(std::string url) {
  // PQconnectStart and PQconnectPoll may look up a name or read a file, so they run on a thread. A
  // call that is cancelled is left behind, which is why it shares the PGconn.
  static const rondo::thread_pool threads("pg-connect", 4);
  const connection::handle link =
      co_await threads.run_abandonable(start_connecting, std::move(url));
  for (auto status = PGRES_POLLING_WRITING; status != PGRES_POLLING_OK;) {
    // The socket changes with each address that libpq tries, so no watcher is kept yet.
    if (status == PGRES_POLLING_READING)
      co_await rondo::wait_readable(PQsocket(link.get()));
    else
      co_await rondo::wait_writable(PQsocket(link.get()));
    status = co_await threads.run_abandonable(continue_connecting, link);
    if (status == PGRES_POLLING_FAILED) throw error(PQerrorMessage(link.get()));
  }
  co_return connection(link);
}

}  // namespace pg
