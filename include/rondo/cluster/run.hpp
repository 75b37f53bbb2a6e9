#pragma once

#include <csignal>
#include <functional>
#include <memory>
#include <optional>
#include <rondo/cluster/options.hpp>
#include <rondo/cluster/primary.hpp>
#include <rondo/cluster/worker.hpp>
#include <rondo/core.hpp>
#include <rondo/os/service.hpp>
#include <utility>

namespace rondo::cluster {

/// A coroutine that takes a `Role&` and then `Args`.
template <class F, class Role, class... Args>
concept role_function = async_invocable<F&, Role&, Args&...>;

namespace internal {

/// Each role's object outlives its loop's tasks, so that those may borrow it.
struct roles {
  template <class F, class Role, class... Args>
  static task<> call(F& function, Role& self, Args&... args) {
    co_await async_invoke(function, self, args...);
  }

  template <class F, class... Args>
  static int be_worker(const assignment& given, const options& limits, F& function, Args&... args) {
    // A reload signal that is sent to every process of this name is meant for the primary.
    std::signal(SIGHUP, SIG_IGN);
    bool failed = false;
    std::shared_ptr<worker> self;
    rondo::run(limits.loop, [&] {
      self = std::shared_ptr<worker>(new worker(given));
      return worker::run(self, &failed, call(function, *self, args...));
    });
    return failed ? 1 : 0;
  }

  template <class F, class... Args>
  static int be_primary(const options& limits, F& function, Args&... args) {
    leave_pid_1_to_an_init();
    std::optional<primary> self;
    rondo::run(limits.loop, [&] {
      self.emplace(limits);
      return self->run(call(function, *self, args...));
    });
    if (self->table_.messages.ever_received() && self->table_.messages.has_unreceived())
      write_log(log_level::warning, "the cluster ended with workers' messages unreceived");
    if (self->failure_) std::rethrow_exception(self->failure_);
    return 0;
  }
};

}  // namespace internal

/// Makes this process a cluster's primary, which runs `in_primary(primary&, args...)` and starts
/// the program again for each worker; or, in those, a worker that runs `in_worker(worker&,
/// args...)`. Call it from `main`, before any thread or loop, and return what it gives. In the
/// primary it throws if the workers cannot be kept running, or what `in_primary` threw.
template <class PrimaryFunction, class WorkerFunction, class... Args>
  requires role_function<PrimaryFunction, primary, Args...> &&
           role_function<WorkerFunction, worker, Args...>
[[nodiscard]] int run(options limits, PrimaryFunction in_primary, WorkerFunction in_worker,
                      Args... args) {
  if (const auto given = internal::assignment::take())
    return internal::roles::be_worker(*given, limits, in_worker, args...);
  return internal::roles::be_primary(limits, in_primary, args...);
}

}  // namespace rondo::cluster
