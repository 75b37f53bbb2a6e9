#pragma once

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>
#include <rondo/cluster/link.hpp>
#include <rondo/core.hpp>
#include <rondo/net/connection_errors.hpp>
#include <rondo/net/tcp_listener.hpp>
#include <rondo/net/unix_listener.hpp>
#include <rondo/os/graceful_shutdown.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

namespace rondo::cluster {
namespace internal {

struct roles;

/// What the primary told this process through its environment.
struct assignment {
  /// Nothing if this is no worker. The variable is removed, or children would think that they are.
  static std::optional<assignment> take() {
    const char* const text = std::getenv(worker_variable);
    if (text == nullptr) return std::nullopt;
    assignment given;
    if (std::sscanf(text, "%u %d %ld %ld %d", &given.id, &given.listeners, &given.heartbeat_ms,
                    &given.grace_ms, &given.primary) != 5)
      throw usage_error(std::string("rondo: only a primary may set ") + worker_variable);
    ::unsetenv(worker_variable);
    return given;
  }

  unsigned id = 0;
  int listeners = 0;
  long heartbeat_ms = 0;
  long grace_ms = 0;
  pid_t primary = 0;
};

inline unique_fd inherited(int fd) noexcept {
  ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  return unique_fd(fd);
}

/// Raises SIGTERM once the primary's end of `link` is closed, as it is by the primary's death. It
/// has a thread, because the loop may be stuck by then; `PR_SET_PDEATHSIG` would be cleared by
/// `setuid`.
inline void terminate_when_closed(unique_fd link) {
  std::thread([watched = std::move(link)] {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    pollfd end{.fd = watched.get(), .events = POLLRDHUP, .revents = 0};
    while (::poll(&end, 1, -1) <= 0) continue;
    ::kill(::getpid(), SIGTERM);
  }).detach();
}

using any_listener = std::variant<tcp_listener, unix_listener>;

inline any_listener adopt_listener(unique_fd socket) {
  int family = 0;
  socklen_t size = sizeof family;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &size);
  if (family == AF_UNIX) return unix_listener::adopt(std::move(socket));
  return tcp_listener::adopt(std::move(socket));
}

}  // namespace internal

/// A worker process's side of the cluster.
class worker {
 public:
  worker(worker&&) = delete;
  ~worker() = default;

  /// Counts from 1, and is never used again by this primary.
  [[nodiscard]] unsigned id() const noexcept { return id_; }

  /// The primary's listeners, in the order that it shared them. Draining closes them.
  template <socket_listener Listener = tcp_listener>
  [[nodiscard]] Listener& listener(std::size_t index = 0) {
    auto* const found =
        index < listeners_.size() ? std::get_if<Listener>(&listeners_[index]) : nullptr;
    if (found == nullptr)
      throw usage_error("rondo: the primary shared no such listener as number " +
                        std::to_string(index));
    return *found;
  }

  /// Tells the primary that this worker is set up. Call it just before serving.
  void ready() { ready_.set(); }

  /// Stops accepting, has the primary start a replacement, and ends when the work has or the grace
  /// period is over. SIGTERM, the primary's death and an exception that escapes a task all do this.
  void drain() {
    for (internal::any_listener& each : listeners_)
      std::visit([](auto& listening) { listening.close(); }, each);
    shutdown_.begin();
    draining_.set();
  }

  /// Set once `drain` has been called. It can be awaited.
  [[nodiscard]] const event& draining() const noexcept { return draining_; }

  /// Sends up to 16 MiB to the primary, waiting if that is behind. If it is cancelled, the message
  /// is sent whole or not at all.
  task<> send(const_bytes message) { return internal::message_link::send(messages_, message); }

  /// The primary's next message; nothing once it has gone or this worker is draining. One task may
  /// wait at a time. Cancelling loses none.
  task<std::optional<std::string>> receive() {
    auto ended = co_await when_any(incoming_.next(), draining_);
    co_return std::move(std::get<0>(ended)).value_or(std::nullopt);
  }

 private:
  friend struct internal::roles;

  explicit worker(const internal::assignment& given)
      : id_(given.id),
        heartbeat_(std::chrono::milliseconds(given.heartbeat_ms)),
        // A service manager may signal every process, on top of the primary's own signal.
        shutdown_(
            {.grace = std::chrono::milliseconds(given.grace_ms), .second_signal_exits = false}),
        status_(adopt_link(internal::status_descriptor).unref()),
        messages_(
            std::make_shared<internal::message_link>(adopt_link(internal::message_descriptor))) {
    for (int index = 0; index < given.listeners; ++index)
      listeners_.push_back(internal::adopt_listener(
          internal::inherited(internal::first_listener_descriptor + index)));
    internal::terminate_when_closed(unique_fd::duplicate(status_.native_handle()));
  }

  /// Runs `body` as this worker's work. `failed` is set if an exception escapes one of its tasks.
  static task<> run(std::shared_ptr<worker> self, bool* failed, task<> body) {
    const auto on_error = [self, failed](const std::exception_ptr& failure, failure_kind kind) {
      if (kind == failure_kind::secondary) return self->log_.write("a further failure", failure);
      *failed = true;
      self->log_.write(("worker " + std::to_string(self->id_) + " failed").c_str(), failure);
      // Unlike a close, this leaves the clients that are waiting to the healthy workers.
      for (internal::any_listener& each : self->listeners_)
        std::visit(
            [](auto& listening) {
              if (listening.is_open()) listening.release().reset();
            },
            each);
      self->drain();
    };
    spawn(&worker::report_status, self);
    const auto stop = [&self] { self->drain(); };
    auto work = with_domain(on_error, [&body] { return std::move(body); });
    // The timeout keeps the loop alive for work that only waits to be drained.
    co_await self->shutdown_.run(stop, with_timeout(forever, std::move(work)));
    self->drain();
  }

  static unix_stream adopt_link(int fd) {
    return unix_stream::adopt(internal::inherited(fd), "the link to the primary");
  }

  // A write fails only if the primary has gone, which the signal announces.
  static task<> report_status(std::shared_ptr<worker> self) {
    co_await when_any(self->ready_, self->draining_);
    // A waiting client can make it fail in the very turn that it got ready. That is no failed
    // start.
    for (bool is_first = self->ready_.is_set(); is_first || !self->draining_.is_set();
         is_first = false) {
      const std::string_view report = is_first ? internal::ready_byte : internal::heartbeat_byte;
      static_cast<void>(co_await as_result(self->status_.write(report)));
      co_await when_any(sleep(self->heartbeat_).unref(), self->draining_);
    }
    static_cast<void>(co_await as_result(self->status_.write(internal::draining_byte)));
  }

  unsigned id_;
  delay heartbeat_;
  graceful_shutdown shutdown_;
  unix_stream status_;
  internal::message_link::pointer messages_;
  internal::message_reader incoming_{messages_->socket};
  std::vector<internal::any_listener> listeners_;
  event ready_;
  event draining_;
  failure_log log_;
};

}  // namespace rondo::cluster
