#pragma once

#include <chrono>
#include <csignal>
#include <rondo/cluster/link.hpp>
#include <rondo/cluster/options.hpp>
#include <rondo/core.hpp>
#include <rondo/os/child_process.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <string>
#include <utility>

namespace rondo::cluster {

namespace internal {

/// A sleep that counts little of the time for which this process is stopped or frozen. Its workers
/// probably were too, and must not be killed for that.
inline task<> sleep_while_running(delay length) {
  constexpr int parts = 16;
  for (int part = 0; part < parts; ++part) co_await sleep(length.length() / parts);
}

/// One worker process, as the primary sees it.
class worker_process {
 public:
  worker_process(unsigned number, child_process process, unix_stream status, unix_stream link)
      : id(number),
        messages(std::make_shared<message_link>(std::move(link))),
        process_(std::move(process)),
        status_(std::move(status)) {}

  /// Ends when the process has.
  task<> supervise(const options& limits) {
    co_await when_any(process_.wait(), enforce(limits));
    const exit_status status = co_await process_.wait();
    if (!terminated_ || !status.success()) warn(status.to_string());
    leaving.set();
    // Unread messages from the worker may keep this object alive for long.
    terminated_ = true;
    process_ = {};
    status_ = {};
  }

  /// Has it drain and exit.
  void terminate() {
    if (std::exchange(terminated_, true)) return;
    process_.kill(SIGTERM);
    leaving.set();
  }

  void kill() { process_.kill(SIGKILL); }

  /// Only the first call counts.
  void kill_because(const std::string& fault) {
    if (std::exchange(killed, true)) return;
    warn(fault + "; killing it");
    kill();
  }

  const unsigned id;
  const message_link::pointer messages;
  event ready;
  /// Set once the worker is draining, or has ended.
  event leaving;
  time_point leaving_since = time_point::max();
  bool killed = false;

 private:
  void warn(const std::string& report) const {
    write_log(log_level::warning, "worker " + std::to_string(id) + " (pid " +
                                      std::to_string(process_.pid()) + ") " + report);
  }

  // Returns only after killing the process.
  task<> enforce(const options& limits) {
    // The worker ends itself half a second after its grace period, and says what held it up.
    constexpr std::chrono::seconds margin(1);
    const auto [fault, left] = co_await when_any(follow_status(limits), leaving);
    if (fault && !fault->empty()) co_return kill_because(*fault);
    leaving_since = now();
    leaving.set();
    co_await sleep_while_running(limits.grace);
    co_await sleep_while_running(margin);
    kill_because("has outstayed its grace period");
  }

  // Gives what is wrong with the worker, or nothing when it leaves by itself.
  task<std::string> follow_status(const options& limits) {
    while (true) {
      const delay timeout = ready.is_set() ? limits.stuck_timeout : limits.start_timeout;
      const auto [heard, silent] =
          co_await when_any(as_result(status_.receive()), sleep_while_running(timeout));
      if (!heard)
        co_return ready.is_set() ? "has a loop that is stuck" : "did not get ready in time";
      const result<buffer>& report = *heard;
      if (!report || report->empty()) co_return "";
      if (report->view().starts_with(ready_byte)) ready.set();
      if (report->view().ends_with(draining_byte)) co_return "";
    }
  }

  child_process process_;
  unix_stream status_;
  bool terminated_ = false;
};

}  // namespace internal
}  // namespace rondo::cluster
