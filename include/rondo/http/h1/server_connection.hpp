#pragma once

#include <concepts>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/h1/session.hpp>
#include <rondo/http/server/idle_list.hpp>
#include <rondo/http/server/service.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/net/server.hpp>
#include <rondo/time/timeout.hpp>
#include <system_error>
#include <utility>

namespace rondo::http::internal {

/// The server's side of an HTTP/1.1 connection. It is in one of three states:
///
/// - Idle: a `receive` waits, and an `idle_list` has the deadline. On a socket, that takes no task
///   and no buffer.
/// - Busy: a `session` task answers what was received, and says which state is next.
/// - Upgraded: another protocol's task has the stream, until the connection ends.
template <rondo::stream Stream>
class server_connection final : public lowlevel::server::connection, private idle_list::member {
 public:
  server_connection(Stream&& peer, service& shared)
      : connection(peer), shared_(shared), peer_(std::move(peer)) {}

 private:
  using receive_operation =
      lowlevel::operation_of<decltype(rondo::receive(std::declval<Stream&>()))>;

  // Converts to the operation, which lets `emplace` make that in place.
  struct receive_maker {
    operator receive_operation() const {
      if constexpr (std::same_as<decltype(rondo::receive(peer)), receive_operation>)
        return rondo::receive(peer);
      else
        return lowlevel::to_operation(rondo::receive(peer));
    }

    Stream& peer;
  };

  struct busy_task : lowlevel::pooled {
    explicit busy_task(task<bool> body) : running(std::move(body)) {}

    lowlevel::operation_of<task<bool>> running;
  };

  lowlevel::operation* next() override {
    if (receive_) return after_idle();
    if (busy_) {
      const std::unique_ptr<busy_task> ended = std::move(busy_);
      if (ended->running.failed()) report(ended->running.failure());
      if (upgraded_) return &upgraded_->running();
      if (!ended->running.succeeded() || !ended->running.value()) return nullptr;
    } else if (upgraded_) {
      if (upgraded_->running().failed()) report(upgraded_->running().failure());
      return nullptr;
    }
    receive_.emplace(receive_maker{peer_});
    deadlines().add(*this);
    return &*receive_;
  }

  lowlevel::operation* after_idle() {
    deadlines().remove(*this);
    buffer received = receive_->succeeded() ? receive_->value() : buffer();
    const bool failed = receive_->failed();
    if (failed && !receive_->error_code()) report_unless_system_error();
    receive_.reset();
    if (received) {
      const bool may_be_other = std::exchange(is_new_, false) && shared_.other_protocol;
      return start(may_be_other ? identify(std::move(received)) : answer(std::move(received)));
    }
    if (owner().is_stopping()) return nullptr;
    if (failed || is_in_handshake()) {
      shared_.count_disconnect();
      return nullptr;
    }
    // A socket's close already sends FIN. Other streams need a shutdown.
    if constexpr (requires { peer_.release(); })
      return nullptr;
    else
      return start(shutdown_stream());
  }

  lowlevel::operation* start(task<bool> body) {
    busy_ = std::make_unique<busy_task>(std::move(body));
    return &busy_->running;
  }

  task<bool> answer(buffer received) {
    return session::run(std::ref(peer_), std::move(received), shared_, upgraded_, has_backlog_);
  }

  // Input that ends before it can be told apart is left for HTTP/1.1 to refuse.
  task<bool> identify(buffer first) {
    any_stream stream = std::ref(peer_);
    const time_point end = shared_.options.head_timeout.after(now());
    std::optional<bool> is_other;
    while (!(is_other = shared_.other_protocol->claims(stream, first.view()))) {
      result<buffer> more = co_await as_result(with_deadline(end, stream.receive()));
      if (more.error() == rondo::errc::timed_out) co_return false;
      if (!more || more->empty()) break;
      first.append(std::move(*more));
    }
    if (!is_other.value_or(false)) co_return co_await answer(std::move(first));
    co_await shared_.other_protocol->serve(stream, std::move(first), shared_);
    co_return false;
  }

  // Under TLS this sends close_notify.
  task<bool> shutdown_stream() {
    static_cast<void>(
        co_await as_result(with_timeout(shared_.options.drain_grace, peer_.shutdown())));
    co_return false;
  }

  // A peer's failures are routine. Anything else that a stream throws ends the connection with a
  // report.
  void report_unless_system_error() const {
    try {
      std::rethrow_exception(receive_->failure());
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  [[nodiscard]] bool is_in_handshake() const {
    if constexpr (requires { peer_.is_established(); }) return !peer_.is_established();
    return false;
  }

  [[nodiscard]] idle_list& deadlines() const noexcept {
    return is_new_ ? shared_.awaiting_first_request : shared_.awaiting_next_request;
  }

  void on_idle_timeout() noexcept override { receive_->cancel(); }

  lowlevel::operation* current() noexcept override {
    if (busy_) return &busy_->running;
    if (upgraded_) return &upgraded_->running();
    return receive_ ? &*receive_ : nullptr;
  }

  void close() noexcept override {
    deadlines().remove(*this);
    receive_.reset();
    upgraded_.reset();
    [[maybe_unused]] const Stream closed = std::move(peer_);
  }

  bool is_new_ = true;
  /// See send_backlog.hpp.
  bool has_backlog_ = false;
  service& shared_;
  Stream peer_;
  std::optional<receive_operation> receive_;
  std::unique_ptr<busy_task> busy_;
  std::unique_ptr<upgraded_connection> upgraded_;
};

}  // namespace rondo::http::internal
