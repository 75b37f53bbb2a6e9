#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <rondo/base/small_function.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/scope.hpp>
#include <rondo/core/task.hpp>
#include <rondo/net/connection_errors.hpp>
#include <rondo/net/drain_signal.hpp>
#include <rondo/net/listener.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/sync/with_group.hpp>
#include <rondo/time/sleep.hpp>
#include <tuple>
#include <type_traits>
#include <utility>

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

/// Takes the connection, then a `drain_signal` if it wants one, then the `Args` that all
/// connections share.
template <class F, class Stream, class... Args>
concept connection_handler =
    async_invocable<std::decay_t<F>&, Stream, std::decay_t<Args>&...> ||
    async_invocable<std::decay_t<F>&, Stream, const drain_signal&, std::decay_t<Args>&...>;

namespace detail {

template <class Stream, class Handler, class... Args>
class server {
 public:
  static task<> run(ref_ptr<listener_state> listening, serve_options options, Handler handler,
                    Args... args) {
    server self(*listening, options, handler, args...);
    co_await with_group(group_options{options.max_connections},
                        [&self](group& connections) { return self.accept_all(connections); });
  }

  server(server&&) = delete;

  ~server() {
    alive_->owner = nullptr;
    listener_.max_leftovers = 0;
    listener_.leftovers.clear();
  }

 private:
  /// Lets tasks that a handler spawned outlive the server.
  struct weak_link final : ref_counted {
    explicit weak_link(server& serving) noexcept : owner(&serving) {}

    server* owner;
  };

  // One connection's context. A reset can fail several of a handler's operations at once. The
  // second is as much that connection's own affair as the first, so it must not reach the domain.
  struct connection_context final : context {
    connection_context(ref_ptr<weak_link> serving, io_state& accepted) noexcept
        : link(std::move(serving)), stream(&accepted) {}

    bool handle(const std::exception_ptr& failure, failure_kind kind) override {
      if (kind != failure_kind::secondary || link->owner == nullptr) return false;
      if (!is_disconnect_of(*stream, failure)) link->owner->report(failure);
      return true;
    }

    ref_ptr<weak_link> link;
    ref_ptr<io_state> stream;
  };

  server(listener_state& listening, const serve_options& options, Handler& handler, Args&... args)
      : listener_(listening), options_(options), handler_(handler), args_(args...) {
    listener_.max_leftovers = options.max_connections;
  }

  task<> accept_all(group& connections) {
    using namespace std::chrono_literals;
    std::chrono::milliseconds pause = 1ms;
    while (listener_.is_open()) {
      if (connections.size() >= options_.max_connections) {
        co_await when_any(connections.vacancy(), drain_wait(listener_, listener_.has_ref()));
        continue;
      }
      result<Stream> peer = co_await as_result(accept_operation<Stream>(listener_));
      if (peer) {
        pause = 1ms;
        admit(connections, std::move(*peer));
      } else if (listener_.is_open()) {
        survive_accept_failure(peer.error(), pause == 1ms);
        // The connection stays in the backlog, so trying again at once would spin.
        pause = std::min(2 * pause, 100ms);
        co_await when_any(sleep(pause).unref(), drain_wait(listener_, listener_.has_ref()));
      }
    }
    for (accepted_socket& each : listener_.leftovers)
      admit(connections, accept_operation<Stream>::wrap(std::move(each), listener_));
  }

  void admit(group& connections, Stream peer) {
    try {
      const auto own = make_ref<connection_context>(alive_, state_of(peer));
      scheduler& host = scheduler::current();
      own->attach_to(host.current_context());
      const context_scope inside(host, own.get());
      connections.spawn([this](Stream&& given) { return handle_connection(given); },
                        std::move(peer));
    } catch (const std::bad_alloc&) {
      report(std::current_exception());
    }
  }

  void survive_accept_failure(std::error_code code, bool first_in_a_row) {
    const std::string what = "accept on " + listener_.name();
    // Any other, such as EMFILE or a firewall's EPERM, may be gone by the next connection.
    const bool listener_is_broken = code == std::errc::bad_file_descriptor ||
                                    code == std::errc::invalid_argument ||
                                    code == std::errc::not_a_socket;
    if (listener_is_broken) throw error(code, what);
    if (first_in_a_row) report(std::make_exception_ptr(error(code, what)));
  }

  auto call_handler(Stream& peer) {
    if (options_.idle_timeout != forever) peer.set_idle_timeout(options_.idle_timeout);
    return std::apply(
        [&](Args&... args) {
          if constexpr (async_invocable<Handler&, Stream, Args&...>)
            return async_invoke(handler_, std::move(peer), args...);
          else
            return async_invoke(handler_, std::move(peer), drain_, args...);
        },
        args_);
  }

  // Every connection holds this frame, so whatever can be is done in plain functions.
  task<> handle_connection(Stream& peer) {
    const counted active(stats());
    try {
      co_await call_handler(peer);
    } catch (const cancelled&) {
      throw;
    } catch (...) {
      report_current();
    }
  }

  // Called in `handle_connection`, whose context is the connection's.
  void report_current() {
    const auto& own = static_cast<connection_context&>(*scheduler::current().current_context());
    report(std::current_exception(), is_disconnect_of(*own.stream, std::current_exception()));
  }

  void report(const std::exception_ptr& failure, bool routine = false) {
    ++(routine ? stats().disconnects : stats().failures);
    if (options_.on_error)
      options_.on_error(failure);
    else if (!routine)
      log_.write("serve", failure);
  }

  serve_stats& stats() noexcept { return options_.stats != nullptr ? *options_.stats : own_stats_; }

  class counted {
   public:
    explicit counted(serve_stats& stats) noexcept : count_(++stats.active) { ++stats.accepted; }
    counted(counted&&) = delete;
    ~counted() { --count_; }

   private:
    std::uint64_t& count_;
  };

  listener_state& listener_;
  const serve_options& options_;
  Handler& handler_;
  std::tuple<Args&...> args_;
  const drain_signal drain_{listener_};
  ref_ptr<weak_link> alive_ = make_ref<weak_link>(*this);
  serve_stats own_stats_;
  failure_log log_;
};

}  // namespace detail

/// Accepts connections and runs `handler` for each, in a task of its own. What a handler throws
/// ends only its connection. Closing the listener drains the server: it stops accepting, tells the
/// handlers, and returns when they have ended. Cancelling it cancels them.
template <listener Listener, class F, class... Args>
  requires connection_handler<F, typename Listener::stream_type, Args...>
task<> serve(Listener& listening, serve_options options, F&& handler, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  using server =
      detail::server<typename Listener::stream_type, std::decay_t<F>, std::decay_t<Args>...>;
  return server::run(detail::ref_ptr(&state_of(listening)), options, std::forward<F>(handler),
                     std::forward<Args>(args)...);
}

template <listener Listener, class F, class... Args>
  requires connection_handler<F, typename Listener::stream_type, Args...>
task<> serve(Listener& listening, F&& handler, Args&&... args) {
  return serve(listening, serve_options{}, std::forward<F>(handler), std::forward<Args>(args)...);
}

}  // namespace rondo
