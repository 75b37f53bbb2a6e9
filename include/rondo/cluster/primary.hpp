#pragma once

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <memory>
#include <optional>
#include <rondo/cluster/generation.hpp>
#include <rondo/net/connection_errors.hpp>
#include <rondo/net/socket_listener.hpp>
#include <rondo/os/service.hpp>
#include <rondo/os/signal_watcher.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo::cluster {
namespace internal {

struct roles;

}  // namespace internal

/// The process that owns the listeners and supervises the workers.
class primary {
 public:
  explicit primary(const options& limits) : table_(limits) {}
  primary(primary&&) = delete;
  ~primary() = default;

  /// Hands a listener to every worker. Call it before `start`.
  template <socket_listener Listener>
  void share(Listener listening) {
    if (start_wanted_.is_set()) throw usage_error("rondo: share listeners before start");
    table_.listeners.push_back(listening.release());
  }

  /// Starts the workers, and returns when all are ready.
  task<> start() {
    start_wanted_.set();
    co_await started_;
  }

  /// As SIGHUP: starts workers from the program now on disk and, once they are all ready, drains
  /// the old ones. If they fail, the old ones go on.
  void reload() { reload_wanted_.set(); }

  /// As SIGTERM: drains the workers and ends.
  void stop() { stop_wanted_.set(); }

  /// The ids of the workers that are ready and not draining.
  [[nodiscard]] std::vector<unsigned> workers() const {
    std::vector<unsigned> ids;
    for (const auto& [id, each] : table_.by_id)
      if (each->ready.is_set() && !each->leaving.is_set()) ids.push_back(id);
    return ids;
  }

  /// Sends up to 16 MiB to a worker, waiting if that is behind. False if the worker has gone.
  /// If it is cancelled, the message is sent whole or not at all.
  task<bool> send(unsigned worker, const_bytes bytes) {
    const auto found = table_.by_id.find(worker);
    if (found == table_.by_id.end()) co_return false;
    const result<> sent =
        co_await as_result(internal::message_link::send(found->second->messages, bytes));
    if (!sent && !is_disconnect(sent.error())) throw error(sent.error(), "send to a worker");
    co_return sent.has_value();
  }

  /// Sends to all of `workers()` at once.
  task<> broadcast(const_bytes bytes) {
    std::vector<task<bool>> sends;
    for (const unsigned id : workers()) sends.push_back(send(id, bytes));
    co_await when_all(sends);
  }

  /// The next message from any worker. Cancelling loses none.
  task<message> receive() { return table_.messages.receive(); }

 private:
  friend internal::roles;
  using shared_generation = std::shared_ptr<internal::generation>;

  /// Runs `body` beside the supervision, and ends when the last worker has.
  task<> run(task<> body) {
    spawn(&primary::follow_signals, this);
    spawn(&primary::run_program, this, std::move(body));
    co_await with_group([this](group& tasks) { return supervise(tasks); });
    signals_.unref();
    spawn(&primary::stop_loop_after_last_message, this);
  }

  // A failure of the program's own drains the workers, rather than killing them.
  task<> run_program(task<> body) {
    const auto on_error = [this](const std::exception_ptr& failure, failure_kind kind) {
      if (kind == failure_kind::secondary)
        log_.write("a further failure", failure);
      else
        fail(failure);
    };
    co_await with_domain(on_error, [&body] { return std::move(body); });
    program_returned_ = true;
    start_wanted_.set();
  }

  // This keeps nothing alive, so the loop also ends once none of the program's tasks can go on.
  task<> stop_loop_after_last_message() {
    const bool may_receive = table_.messages.ever_received() || !program_returned_;
    if (may_receive && !failure_)
      co_await when_any(table_.messages.until_consumed(), sleep_until(grace_end_).unref(),
                        cut_short_);
    loop::current().stop();
  }

  void fail(const std::exception_ptr& failure) {
    if (failure_)
      log_.write("the primary failed again", failure);
    else
      failure_ = failure;
    stop();
  }

  task<> follow_signals() {
    for (bool signalled = false;;) {
      const int signal = co_await signals_;
      if (signal == SIGHUP) {
        reload();
      } else if (!std::exchange(signalled, true)) {
        stop();
      } else {
        write_log(log_level::warning, "a second signal; killing the workers");
        cut_short_.set();
        for (const auto& [id, each] : table_.by_id) each->kill();
      }
    }
  }

  task<> supervise(group& tasks) {
    co_await when_any(start_wanted_, stop_wanted_);
    shared_generation serving = co_await establish(tasks, false);
    if (serving) {
      notify("READY=1");
      started_.set();
    }
    while (serving && !stop_wanted_.is_set() && !serving->failed.is_set()) {
      co_await when_any(reload_wanted_, stop_wanted_, serving->failed);
      if (reload_wanted_.is_set()) co_await replace(serving, tasks);
    }
    if (!stop_wanted_.is_set())
      fail(std::make_exception_ptr(error(ECHILD, std::system_category(), "keep workers running")));
    notify("STOPPING=1");
    grace_end_ = table_.limits.grace.after(now());
    table_.messages.begin_drain();
    table_.listeners.clear();
    if (serving) serving->retired.set();
  }

  task<> replace(shared_generation& serving, group& tasks) {
    reload_wanted_.reset();
    const auto moment = clock::now().time_since_epoch() / std::chrono::microseconds(1);
    notify("RELOADING=1\nMONOTONIC_USEC=" + std::to_string(moment));
    shared_generation next = co_await establish(tasks, true);
    if (stop_wanted_.is_set() && !next) co_return;
    write_log(next ? log_level::info : log_level::error,
              next ? "reloaded" : "the reload failed; the old workers go on");
    if (next) std::exchange(serving, std::move(next))->retired.set();
    notify("READY=1");
  }

  // Null if its workers could not all get ready, or a stop came first.
  task<shared_generation> establish(group& tasks, bool on_trial) {
    shared_generation fresh;
    try {
      if (stop_wanted_.is_set()) co_return nullptr;
      fresh = std::make_shared<internal::generation>(table_, table_.workers, on_trial);
    } catch (const error& failure) {
      write_log(log_level::error, failure.what());
      co_return nullptr;
    }
    internal::generation::start(fresh, tasks);
    co_await when_any(fresh->established, fresh->failed, stop_wanted_);
    if (fresh->established.is_set()) co_return fresh;
    fresh->retired.set();
    co_return nullptr;
  }

  // The workers matter more than the manager's view of them.
  static void notify(const std::string& state) {
    try {
      notify_service_manager(state);
    } catch (const error& failure) {
      write_log(log_level::error, failure.what());
    }
  }

  internal::process_table table_;
  signal_watcher signals_{SIGTERM, SIGINT, SIGHUP};
  event start_wanted_;
  event started_;
  event reload_wanted_;
  event stop_wanted_;
  /// By a second signal.
  event cut_short_;
  time_point grace_end_;
  bool program_returned_ = false;
  std::exception_ptr failure_;
  failure_log log_;
};

}  // namespace rondo::cluster
