#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <rondo/base/access.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/base/intrusive_list.hpp>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/base/small_function.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/notifier.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/report.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/io_state.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/net/connection_errors.hpp>
#include <rondo/net/drain_signal.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo {

/// Counts that `serve` keeps up to date.
struct serve_stats {
  std::uint64_t accepted = 0;
  std::uint64_t active = 0;
  /// Handlers that threw because the accepted stream's peer went away or fell silent.
  std::uint64_t disconnects = 0;
  /// Handlers that threw anything else, and accepts that failed.
  std::uint64_t failures = 0;
};

struct serve_options {
  /// At this many, the rest wait in the listener's backlog.
  std::size_t max_connections = 100'000;
  /// See `set_idle_timeout`.
  delay idle_timeout = forever;
  /// Gets what a handler throws, and an accept's lack of descriptors or memory. If this throws,
  /// so does `serve`. By default all but disconnects are logged.
  small_function<std::exception_ptr> on_error{};
  /// Must outlive the await.
  serve_stats* stats = nullptr;
};

static_assert(detail::option_struct<serve_options>);

namespace lowlevel {

/// What every server does, whatever its listener and protocol: it keeps the open connections,
/// counts and reports their failures, tells them of a drain, and cancels them. Awaiting it runs
/// `accept_all`, and ends when that and all the connections have.
class server : public detail::operation, private detail::waiter, private detail::drain_source {
 public:
  /// One open connection: a series of operations, which need not be a task. It is also their
  /// context, so that a secondary failure among them is reported as this connection's.
  class connection : public detail::context,
                     public detail::list_hook<connection>,
                     private detail::waiter {
   public:
    ~connection() override {
      if (holds_socket_) socket_->drop_owner();
    }

   protected:
    /// `peer` is the accepted stream, whose own failures count as disconnects.
    template <class Stream>
    explicit connection(Stream& peer) {
      if constexpr (requires { unclaimed_state_or_null(rondo::lowest_layer(peer)); })
        socket_ = unclaimed_state_or_null(rondo::lowest_layer(peer));
      if (socket_ != nullptr && socket_->history.used) on_first_use(*socket_);
    }

    /// Takes the outcome of the last operation, if there was one, and gives the next. Null ends
    /// the connection, and `close` is then called. What it throws is reported.
    virtual detail::operation* next() = 0;

    /// The operation that `next` last gave, or null.
    [[nodiscard]] virtual detail::operation* current() noexcept = 0;

    /// Closes the stream and frees the last operation. A task may keep the connection for longer.
    virtual void close() noexcept = 0;

    [[nodiscard]] server& owner() const noexcept { return static_cast<server&>(*link_->server); }

    /// Reports what ended the connection.
    void report(const std::exception_ptr& failure) const noexcept {
      owner().report(failure, is_own_disconnect(failure));
    }

   private:
    friend server;

    void on_finished(detail::operation& finished) noexcept final {
      if (finished.was_cancelled() && owner().cancel_requested()) owner().interrupted_ = true;
      advance();
    }

    void advance() noexcept {
      server& host = owner();
      const detail::context_scope inside(host.loop(), this);
      for (bool is_first = true; detail::operation* const step = next_or_report();
           is_first = false) {
        if (!step->begin(*this, host.stopping_)) return;
        // A run of operations that all finish at once must not keep the loop.
        if (!is_first && !host.loop().slice().take_step()) return host.loop().run_next_turn(*step);
      }
      close();
      host.remove(*this);
    }

    detail::operation* next_or_report() noexcept {
      try {
        return next();
      } catch (...) {
        report(std::current_exception());
        return nullptr;
      }
    }

    // A reset can fail several operations at once. The second is as much this connection's own
    // affair as the first, so it must not reach the domain.
    bool handle(const std::exception_ptr& failure, failure_kind kind) final {
      if (kind != failure_kind::secondary || link_->server == nullptr) return false;
      if (!is_own_disconnect(failure) && !closed_error::is(failure)) owner().report(failure);
      return true;
    }

    // Until it is used here, the handler may send the stream to another thread.
    void on_first_use(const ref_counted& state) noexcept final {
      if (socket_ == &state && !std::exchange(holds_socket_, true)) socket_->add_owner();
    }

    [[nodiscard]] bool is_own_disconnect(const std::exception_ptr& failure) const noexcept {
      if (socket_ == nullptr) return is_disconnect(failure);
      return holds_socket_ && detail::is_disconnect_of(*socket_, failure);
    }

    detail::ref_ptr<detail::server_link> link_;
    /// Null if the stream has no descriptor. Only compared until `holds_socket_`.
    detail::io_state* socket_ = nullptr;
    bool holds_socket_ = false;
  };

  server(server&&) = delete;
  virtual ~server() {
    link_->server = nullptr;
    finish_all(link_->drain_waiters);
  }

  /// Counts a failure, and passes it to `on_error` or the log.
  void report(const std::exception_ptr& failure, bool is_disconnect = false) noexcept {
    ++(is_disconnect ? stats().disconnects : stats().failures);
    try {
      if (options_.on_error)
        options_.on_error(failure);
      else if (!is_disconnect)
        log_.write(log_prefix_, failure);
    } catch (...) {
      stop_with(std::current_exception());
    }
  }

  [[nodiscard]] serve_stats& stats() noexcept {
    return options_.stats != nullptr ? *options_.stats : own_stats_;
  }
  [[nodiscard]] const drain_signal& drain() const noexcept { return drain_; }

  /// Whether it has been cancelled, or has failed.
  [[nodiscard]] bool is_stopping() const noexcept { return stopping_; }

  [[nodiscard]] std::string describe() const final {
    if (acceptor_ && acceptor_->waiting()) return acceptor_->describe();
    const operation* const first = connections_.empty() ? nullptr : connections_.front().current();
    return first != nullptr ? "a server with " + first->describe() : "serve " + listener_name();
  }

  const char* list_inner(std::vector<const operation*>& inner) const final {
    if (acceptor_) inner.push_back(&*acceptor_);
    for (connection& each : connections_)
      if (const operation* const step = each.current()) inner.push_back(step);
    return "serve";
  }

 protected:
  server(const char* log_prefix, const serve_options& options)
      : log_prefix_(log_prefix), options_(options) {
    if (options.max_connections == 0)
      throw usage_error("rondo: max_connections must be at least 1");
    link_->server = this;
  }

  /// Calls `add` for each connection. What it throws ends the server.
  virtual task<> accept_all() = 0;

  /// Wakes those who await the `drain_signal`, and calls `on_drain`.
  void begin_drain() noexcept {
    finish_all(link_->drain_waiters);
    on_drain();
  }

  virtual void on_drain() noexcept {}

  /// Takes over a connection that was made with `new`, and runs it up to its first wait.
  void add(connection& added) noexcept {
    added.add_owner();
    added.link_ = link_;
    added.attach_to(outer_context_.get());
    connections_.push_back(added);
    ++size_;
    ++stats().accepted;
    ++stats().active;
    added.advance();
  }

  [[nodiscard]] const serve_options& options() const noexcept { return options_; }
  [[nodiscard]] bool is_full() const noexcept { return size_ >= options_.max_connections; }
  detail::notifier::wait_operation vacancy() noexcept {
    return vacancy_.wait("wait for one of max_connections");
  }

 private:
  bool start() final {
    outer_context_ = detail::ref_ptr(loop().current_context());
    if (acceptor_.emplace(accept_all()).begin(*this, false)) on_finished(*acceptor_);
    return false;
  }

  void on_cancel() noexcept final {
    stopping_ = true;
    acceptor_->cancel();
    for (connection& each : connections_)
      if (operation* const step = each.current()) step->cancel();
  }

  void on_finished(operation& acceptor) noexcept final {
    if (acceptor.failed()) stop_with(acceptor.failure());
    interrupted_ = interrupted_ || acceptor.was_cancelled();
    is_accepting_ = false;
    finish_if_over();
  }

  void stop_with(std::exception_ptr failure) noexcept {
    if (failure_) return detail::report_secondary(loop(), outer_context_.get(), std::move(failure));
    failure_ = std::move(failure);
    on_cancel();
  }

  void remove(connection& ended) noexcept {
    ended.unlink();
    --size_;
    --stats().active;
    vacancy_.notify();
    finish_if_over();
    ended.drop_owner();
  }

  void finish_if_over() noexcept {
    if (is_accepting_ || size_ > 0) return;
    set_exception(failure_);
    set_cancelled(interrupted_ && !failure_);
    finish();
  }

  const char* log_prefix_;
  serve_options options_;
  detail::ref_ptr<detail::server_link> link_ = detail::make_ref<detail::server_link>();
  drain_signal drain_ = detail::access::make<drain_signal>(link_);
  detail::ref_ptr<detail::context> outer_context_;
  std::optional<detail::task_operation<void>> acceptor_;
  detail::intrusive_list<connection> connections_;
  detail::notifier vacancy_;
  std::size_t size_ = 0;
  serve_stats own_stats_;
  failure_log log_;
  std::exception_ptr failure_;
  bool is_accepting_ = true;
  bool stopping_ = false;
  /// A cancellation cut something short.
  bool interrupted_ = false;
};

/// Runs a server, and destroys it when it has ended.
inline task<> run_server(std::unique_ptr<server> running) {
  const std::unique_ptr<server> owned = std::move(running);
  co_await *owned;
}

}  // namespace lowlevel
}  // namespace rondo
