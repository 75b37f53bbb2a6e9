#pragma once

#include <chrono>
#include <csignal>
#include <cstdio>
#include <rondo/cluster/link.hpp>
#include <rondo/cluster/options.hpp>
#include <rondo/core.hpp>
#include <rondo/os/child_process.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <string>
#include <utility>

namespace rondo::cluster {

/// From a worker to the primary.
struct message {
  message(unsigned sender, std::string text) noexcept : from(sender), bytes(std::move(text)) {}

  unsigned from;
  std::string bytes;
};

namespace internal {

inline void say(const std::string& news) { std::fprintf(stderr, "rondo: %s\n", news.c_str()); }

/// One worker process, as the primary sees it.
class member {
 public:
  member(unsigned number, child_process process, unix_stream status, unix_stream link)
      : id(number),
        messages(std::move(link)),
        process_(std::move(process)),
        status_(std::move(status)) {}

  /// Ends when the process has.
  task<> supervise(const options& limits) {
    co_await when_any(process_.wait(), enforce(limits));
    const exit_status status = co_await process_.wait();
    if (!dismissed_ || !status.success()) say(name() + ' ' + status.to_string());
    leaving.set();
    // Its last messages may keep this object for long.
    dismissed_ = true;
    process_ = {};
    status_ = {};
  }

  task<> forward_messages(channel<message> inbox) {
    message_reader input(messages);
    while (std::optional<std::string> bytes = co_await input.next()) {
      message received(id, std::move(*bytes));
      const result<> sent = co_await as_result(inbox.send(std::move(received)));
      if (!sent) break;
    }
  }

  /// Has it drain and exit.
  void dismiss() {
    if (std::exchange(dismissed_, true)) return;
    process_.kill(SIGTERM);
    leaving.set();
  }

  void kill() { process_.kill(SIGKILL); }

  const unsigned id;
  unix_stream messages;
  event ready;
  /// It is draining, or has ended.
  event leaving;

 private:
  [[nodiscard]] std::string name() const {
    return "worker " + std::to_string(id) + " (pid " + std::to_string(process_.pid()) + ')';
  }

  // Returns only after killing the process.
  task<> enforce(const options& limits) {
    // The worker ends itself half a second after its grace period, and says what held it up.
    constexpr std::chrono::seconds margin(1);
    const auto [fault, left] = co_await when_any(follow_status(limits), leaving);
    if (fault && !fault->empty()) {
      say(name() + ' ' + *fault + "; killing it");
    } else {
      leaving.set();
      co_await sleep(limits.grace);
      co_await sleep(margin);
      say(name() + " has outstayed its grace period; killing it");
    }
    kill();
  }

  // Gives what is wrong with the worker, or nothing when it leaves by itself.
  task<std::string> follow_status(const options& limits) {
    while (true) {
      const delay patience = ready.is_set() ? limits.stuck_timeout : limits.start_timeout;
      const result<buffer> news = co_await as_result(with_timeout(patience, status_.receive()));
      if (news.error() == errc::timed_out)
        co_return ready.is_set() ? "has a loop that is stuck" : "did not get ready in time";
      if (!news || news->empty()) co_return "";
      if (news->view().starts_with(ready_byte)) ready.set();
      if (news->view().ends_with(draining_byte)) co_return "";
    }
  }

  child_process process_;
  unix_stream status_;
  bool dismissed_ = false;
};

}  // namespace internal
}  // namespace rondo::cluster
