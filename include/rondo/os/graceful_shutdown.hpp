#pragma once

#include <chrono>
#include <concepts>
#include <csignal>
#include <exception>
#include <memory>
#include <rondo/core/call.hpp>
#include <rondo/core/run.hpp>
#include <rondo/os/exit_after.hpp>
#include <rondo/os/signal_watcher.hpp>
#include <rondo/sync/thread_channel.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/time/sleep.hpp>
#include <thread>
#include <utility>

namespace rondo {

struct shutdown_options {
  /// From the signal until the work is cancelled.
  delay grace = std::chrono::seconds(30);
  /// From then until the process is ended with code 1, if the loop has not ended.
  delay clean_up = std::chrono::milliseconds(500);
  /// With code 128 plus the signal.
  bool second_signal_exits = true;
};
static_assert(detail::option_struct<shutdown_options>);

/// A listener, or anything else with `close()`; or a plain function.
template <class T>
concept drainable = requires(T& stop) { stop.close(); } || std::invocable<T&>;

namespace detail {

/// Hears SIGTERM and SIGINT on a thread and a loop of its own, so that a stuck loop is still ended.
/// It lasts until the loop that it serves has ended.
class shutdown_watcher final : public ref_counted, public loop_bound {
 public:
  explicit shutdown_watcher(const shutdown_options& options)
      : options_(options),
        served_(loop::current().remote()),
        window_(scheduler::current().window()) {
    const thread_channel<std::exception_ptr> started(1);
    thread_ = std::thread(&shutdown_watcher::run_thread, this, started);
    if (const std::optional<std::exception_ptr> failure = started.blocking_receive()) {
      thread_.join();
      std::rethrow_exception(*failure);
    }
    claim();
    add_owner();
  }

  void begin() const { static_cast<void>(requests_.try_send(true)); }

  /// Closes when the shutdown begins.
  thread_channel<bool> begun = thread_channel<bool>(0).unref();

 private:
  // Closes `started` once the signals are watched, or sends it the failure.
  void run_thread(const thread_channel<std::exception_ptr>& started) noexcept {
    try {
      run({.ring_entries = 8}, [&] {
        signal_watcher signals(SIGTERM, SIGINT);
        started.close();
        return watch(std::move(signals));
      });
    } catch (...) {
      if (!started.try_send(std::current_exception()))
        log_failure("watching for shutdown signals", std::current_exception());
    }
  }

  task<> watch(signal_watcher signals) {
    const duration limit =
        options_.clean_up.after(time_point(options_.grace.length())).time_since_epoch();
    exit_deadline kill;
    bool signalled = false;
    while (true) {
      const auto [signal, request] = co_await when_any(signals, requests_.receive());
      if (request && !*request) break;
      if (signal && std::exchange(signalled, true) && options_.second_signal_exits)
        exit_now(128 + *signal, "at a second signal", window_.get());
      if (begun.is_closed()) continue;
      kill = access::make<exit_deadline>(limit, 1, window_);
      spawn(log_remaining_tasks, served_, limit - options_.clean_up.length() / 5);
      begun.close();
    }
    kill.disarm();
  }

  // Only the loop's own thread can say what its tasks await, so it is asked just before the end.
  static task<> log_remaining_tasks(remote_loop served, duration when) {
    co_await sleep(when).unref();
    served.post([] {
      int lines_left = 10;
      for (root_task& each : scheduler::current().roots())
        if (lines_left-- > 0)
          write_log(log_level::warning, "shutdown is held up by: " + each.body().describe());
    });
  }

  void on_unbind(scheduler& /*former*/) noexcept override {
    requests_.close();
    thread_.join();
    drop_owner();
  }

  shutdown_options options_;
  remote_loop served_;
  std::shared_ptr<activity_window> window_;
  thread_channel<bool> requests_{1};
  std::thread thread_;
};

}  // namespace detail

/// From when it is made until its loop ends, SIGTERM and SIGINT begin an orderly shutdown, which
/// ends the process by force if it takes too long. It keeps nothing alive. Copies are the same.
class graceful_shutdown {
 public:
  explicit graceful_shutdown(shutdown_options options = {})
      : watcher_(detail::make_ref<detail::shutdown_watcher>(options)), grace_(options.grace) {}

  /// Begins the shutdown as a first signal would.
  void begin() const { watcher().begin(); }

  /// Awaits `work`. When the shutdown begins, it closes or calls `stop`, which should make the work
  /// drain. Gives false if the work was still going after the grace period, and was cancelled.
  template <drainable Stop, awaitable Work>
  task<bool> run(Stop& stop, Work&& work) const {
    return race(detail::to_task(std::forward<Work>(work)), stop_and_wait(*this, stop));
  }

 private:
  [[nodiscard]] detail::shutdown_watcher& watcher() const {
    if (detail::present(watcher_).owner() == nullptr)
      throw usage_error("rondo: this graceful_shutdown's loop has ended");
    return detail::claimed(watcher_);
  }

  template <drainable Stop>
  static task<> stop_and_wait(graceful_shutdown self, Stop& stop) {
    const thread_channel<bool>& begun = self.watcher().begun;
    co_await begun.receive();
    if constexpr (std::invocable<Stop&>)
      stop();
    else
      stop.close();
    co_await sleep(self.grace_);
  }

  template <result_value T>
  static task<bool> race(task<T> work, task<> patience) {
    const auto ended = co_await when_any(std::move(work), std::move(patience));
    co_return std::get<0>(ended).has_value();
  }

  detail::ref_ptr<detail::shutdown_watcher> watcher_;
  delay grace_;
};

/// `graceful_shutdown(options).run(stop, work)`. The signals are watched from this call on.
template <drainable Stop, awaitable Work>
task<bool> with_graceful_shutdown(shutdown_options options, Stop& stop, Work&& work) {
  return graceful_shutdown(options).run(stop, std::forward<Work>(work));
}

template <drainable Stop, awaitable Work>
task<bool> with_graceful_shutdown(Stop& stop, Work&& work) {
  return with_graceful_shutdown(shutdown_options{}, stop, std::forward<Work>(work));
}

}  // namespace rondo
