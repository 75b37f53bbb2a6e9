#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <new>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/base/result.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/core/yield.hpp>
#include <rondo/net/listener.hpp>
#include <rondo/net/server.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/time/sleep.hpp>
#include <string>
#include <system_error>
#include <utility>

namespace rondo::lowlevel {

/// A server with its accept loop. A subclass says what a connection is.
template <listener Listener>
class listening_server : public server {
 public:
  using stream_type = typename Listener::stream_type;

  ~listening_server() override {
    if (keeps_backlog_) listener_.keep_backlog(0);
  }

 protected:
  listening_server(const char* log_prefix, const serve_options& options, Listener& listening)
      : server(log_prefix, options), listener_(borrow(listening)) {}

  /// Gives a connection that it has made with `new`.
  virtual connection& make_connection(stream_type peer) = 0;

 private:
  [[nodiscard]] bool is_listening() const final { return listener_.is_open(); }
  [[nodiscard]] std::string listener_name() const final { return listener_.name(); }

  task<> accept_all() final {
    using namespace std::chrono_literals;
    listener_.keep_backlog(std::max<std::size_t>(options().max_connections, SOMAXCONN));
    keeps_backlog_ = true;
    std::chrono::milliseconds pause = 1ms;
    while (listener_.is_open()) {
      if (is_full()) {
        co_await when_any(vacancy(), listener_.closed());
        continue;
      }
      result<stream_type> peer =
          result<stream_type>::failure(std::make_error_code(std::errc::not_enough_memory));
      try {
        peer = co_await as_result(listener_.accept());
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it counts as ENOMEM.
      }
      if (peer) {
        pause = 1ms;
        admit(std::move(*peer));
        // What that connection has set off, such as a close of the listener, comes before the next.
        co_await next_tick();
      } else if (listener_.is_open()) {
        survive_accept_failure(peer.error(), pause == 1ms);
        // The connection stays in the backlog, so trying again at once would spin.
        pause = std::min(2 * pause, 100ms);
        co_await when_any(sleep(pause).unref(), listener_.closed());
      }
    }
    begin_drain();
    for (bool more = true; more;) {
      while (is_full()) co_await vacancy();
      more = admit_from_backlog();
    }
  }

  // False once there is none left.
  bool admit_from_backlog() {
    try {
      std::optional<stream_type> left = listener_.take_backlog();
      if (!left) return false;
      admit(std::move(*left));
    } catch (const std::bad_alloc&) {
      report(std::current_exception());
    }
    return true;
  }

  void admit(stream_type peer) {
    try {
      if (!is_stopping()) add(make_connection(std::move(peer)));
    } catch (const std::bad_alloc&) {
      report(std::current_exception());
    }
  }

  void survive_accept_failure(std::error_code code, bool first_in_a_row) {
    // Any other, such as EMFILE or a firewall's EPERM, may be gone by the next connection.
    const bool listener_is_broken = code == std::errc::bad_file_descriptor ||
                                    code == std::errc::invalid_argument ||
                                    code == std::errc::not_a_socket;
    if (!listener_is_broken && !first_in_a_row) return;
    try {
      throw error(code, "accept on " + listener_.name());
    } catch (const std::exception&) {
      if (listener_is_broken) throw;
      report(std::current_exception());
    }
  }

  borrowed_listener<Listener> listener_;
  bool keeps_backlog_ = false;
};

}  // namespace rondo::lowlevel
