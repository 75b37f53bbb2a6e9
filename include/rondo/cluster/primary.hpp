#pragma once

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <memory>
#include <optional>
#include <rondo/cluster/generation.hpp>
#include <rondo/net/connection_errors.hpp>
#include <rondo/net/listener.hpp>
#include <rondo/net/per_core.hpp>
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
  explicit primary(const options& limits) : staff_(limits) {}
  primary(primary&&) = delete;
  ~primary() { staff_.inbox.close(); }

  /// Hands a listener to every worker. Call it before `start`.
  template <listener Listener>
  void share(Listener listening) {
    if (start_wanted_.is_set()) throw usage_error("rondo: share listeners before start");
    staff_.listeners.push_back(listening.release());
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
    for (const auto& [id, each] : staff_.members)
      if (each->ready.is_set() && !each->leaving.is_set()) ids.push_back(id);
    return ids;
  }

  /// Sends up to 16 MiB to a worker, waiting if that is behind. False if the worker has gone.
  task<bool> send(unsigned worker, const_bytes bytes) {
    const auto found = staff_.members.find(worker);
    if (found == staff_.members.end()) co_return false;
    const std::shared_ptr<internal::member> receiver = found->second;
    const result<> sent = co_await as_result(internal::send_message(receiver->messages, bytes));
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
  task<message> receive() {
    std::optional<message> next = co_await staff_.inbox.receive();
    if (!next) throw error(errc::closed, "receive from a worker");
    co_return std::move(*next);
  }

 private:
  friend internal::roles;
  using shared_generation = std::shared_ptr<internal::generation>;

  /// Runs `body` beside the supervision, and ends when the last worker has.
  task<> run(task<> body) {
    const auto supervised = [this] {
      return with_group([this](group& tasks) { return supervise(tasks); });
    };
    co_await when_any(supervised(), follow_signals(), run_then_stay(std::move(body)));
    if (failure_) std::rethrow_exception(failure_);
  }

  // A failure of the program's own drains the workers, rather than killing them.
  task<> run_then_stay(task<> body) {
    const auto on_error = [this](const std::exception_ptr& failure) { fail(failure); };
    co_await with_domain(on_error, [&body] { return std::move(body); });
    start_wanted_.set();
    co_await sleep(forever);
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
        internal::say("a second signal; killing the workers");
        for (const auto& [id, each] : staff_.members) each->kill();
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
    staff_.listeners.clear();
    if (serving) serving->retired.set();
  }

  task<> replace(shared_generation& serving, group& tasks) {
    reload_wanted_.reset();
    const auto moment = clock::now().time_since_epoch() / std::chrono::microseconds(1);
    notify("RELOADING=1\nMONOTONIC_USEC=" + std::to_string(moment));
    shared_generation next = co_await establish(tasks, true);
    if (stop_wanted_.is_set() && !next) co_return;
    internal::say(next ? "reloaded" : "the reload failed; the old workers go on");
    if (next) std::exchange(serving, std::move(next))->retired.set();
    notify("READY=1");
  }

  // Null if its workers could not all get ready, or a stop came first.
  task<shared_generation> establish(group& tasks, bool on_trial) {
    const std::size_t count = staff_.limits.workers > 0 ? staff_.limits.workers : available_cores();
    shared_generation fresh;
    try {
      if (stop_wanted_.is_set()) co_return nullptr;
      fresh = std::make_shared<internal::generation>(staff_, count, on_trial);
    } catch (const error& failure) {
      internal::say(failure.what());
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
      internal::say(failure.what());
    }
  }

  internal::roster staff_;
  signal_watcher signals_{SIGTERM, SIGINT, SIGHUP};
  event start_wanted_;
  event started_;
  event reload_wanted_;
  event stop_wanted_;
  std::exception_ptr failure_;
  failure_log log_;
};

}  // namespace rondo::cluster
