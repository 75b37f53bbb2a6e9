#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <rondo/cluster/message_queue.hpp>
#include <rondo/cluster/program.hpp>
#include <rondo/cluster/worker_process.hpp>
#include <rondo/net/per_core.hpp>
#include <rondo/os/command.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo::cluster::internal {

/// Starts worker processes, and knows those that have not ended.
class process_table {
 public:
  explicit process_table(const options& given) : limits(given) {}

  /// Gives the right to have one more process. At the limit, one that is `urgent` kills the worker
  /// that has drained for longest; any other waits for one to end.
  task<permit> make_room(bool urgent) {
    while (true) {
      if (permit room = processes_.try_acquire()) co_return room;
      if (urgent) kill_oldest_draining();
      // It looks again, since a worker may begin to drain meanwhile.
      co_await sleep(std::chrono::milliseconds(urgent ? 2 : 20));
    }
  }

  /// Gives the new worker, which `tasks` supervises from then on.
  task<std::shared_ptr<worker_process>> start_worker(const build& program, permit room,
                                                     group& tasks) {
    const unsigned id = ++last_id_;
    auto [status, workers_status] = unix_stream::pair();
    auto [link, workers_link] = unix_stream::pair();
    command launch = command_for(program, id);
    launch.pass(status_descriptor, workers_status.native_handle())
        .pass(message_descriptor, workers_link.native_handle());
    child_process process = co_await launch.spawn();
    auto started = std::make_shared<worker_process>(id, std::move(process), std::move(status),
                                                    std::move(link));
    by_id[id] = started;
    tasks.spawn(&process_table::supervise, this, started, std::move(room));
    spawn(&message_queue::forward, &messages, id, started->messages);
    co_return started;
  }

  const options limits;
  const std::size_t workers = limits.workers > 0 ? limits.workers : available_cores();
  std::vector<unique_fd> listeners;
  std::map<unsigned, std::shared_ptr<worker_process>> by_id;
  message_queue messages;
  const invocation started_as;

 private:
  [[nodiscard]] command command_for(const build& program, unsigned id) const {
    const auto milliseconds = [](duration length) {
      return std::to_string(std::max<long>(length / std::chrono::milliseconds(1), 1)) + ' ';
    };
    const std::string assigned = std::to_string(id) + ' ' + std::to_string(listeners.size()) + ' ' +
                                 milliseconds(limits.stuck_timeout.length() / 8) +
                                 milliseconds(limits.grace.length()) + std::to_string(::getpid());
    command launch(program.path());
    // In a group of its own, a terminal's signals reach it only through the primary.
    launch.args(started_as.arguments)
        .directory(started_as.directory)
        .env(worker_variable, assigned)
        .unset_env("NOTIFY_SOCKET")
        .input(redirect::null())
        .process_group();
    int number = first_listener_descriptor;
    for (const unique_fd& each : listeners) launch.pass(number++, each.get());
    return launch;
  }

  void kill_oldest_draining() {
    worker_process* oldest = nullptr;
    for (const auto& [id, each] : by_id) {
      if (each->killed) return;
      if (each->leaving.is_set() &&
          (oldest == nullptr || each->leaving_since < oldest->leaving_since))
        oldest = each.get();
    }
    if (oldest != nullptr) oldest->kill_because("is still draining at max_processes");
  }

  task<> supervise(std::shared_ptr<worker_process> started, permit /*room*/) {
    co_await started->supervise(limits);
    by_id.erase(started->id);
  }

  semaphore processes_{limits.max_processes == 0 ? 4 * workers
                                                 : std::max(limits.max_processes, 2 * workers)};
  unsigned last_id_ = 0;
};

}  // namespace rondo::cluster::internal
