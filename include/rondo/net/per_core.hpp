#pragma once

#include <sched.h>

#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <rondo/core/run.hpp>
#include <rondo/net/socket_listener.hpp>
#include <rondo/sync/thread_channel.hpp>
#include <thread>
#include <utility>
#include <vector>

namespace rondo {

struct per_core_options {
  /// 0 is one for each core that the process may run on.
  std::size_t threads = 0;
  loop_options loop{};
};
static_assert(detail::option_struct<per_core_options>);

/// How many cores this thread may run on, which a container or `taskset` may restrict.
[[nodiscard]] inline std::size_t available_cores() noexcept {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) < 0)
    return std::max(1U, std::thread::hardware_concurrency());
  return static_cast<std::size_t>(CPU_COUNT(&allowed));
}

namespace detail {

/// Loops on several threads, of which the first to fail stops the rest.
class loop_threads {
 public:
  template <class F, class... Args>
  void start(loop_options options, F function, Args... args) {
    threads_.emplace_back(&loop_threads::run_one<F, Args...>, this, options, std::move(function),
                          std::move(args)...);
  }

  void fail(std::exception_ptr failure) noexcept {
    if (is_secondary(failure)) return;
    const std::lock_guard guard(mutex_);
    if (first_failure_)
      log_failure("another loop failed too", failure);
    else
      first_failure_ = std::move(failure);
    failed_.close();
  }

  void join() {
    for (std::thread& each : threads_) each.join();
    if (first_failure_) std::rethrow_exception(first_failure_);
  }

 private:
  struct another_loop_failed {};

  template <class F, class... Args>
  void run_one(loop_options options, F function, Args... args) noexcept {
    try {
      run(options, [&] {
        spawn(&loop_threads::stop_on_failure, failed_);
        return invoke_as_task(std::move(function), std::move(args)...);
      });
    } catch (...) {
      fail(std::current_exception());
    }
  }

  static task<> stop_on_failure(thread_channel<bool> failed) {
    failed.unref();
    co_await failed.receive();
    throw another_loop_failed{};
  }

  static bool is_secondary(const std::exception_ptr& failure) noexcept {
    try {
      std::rethrow_exception(failure);
    } catch (const another_loop_failed&) {
      return true;
    } catch (...) {
      return false;
    }
  }

  thread_channel<bool> failed_{0};
  std::mutex mutex_;
  std::exception_ptr first_failure_;
  std::vector<std::thread> threads_;
};

}  // namespace detail

/// Runs `function(listener, args...)` on one loop per core, each with its own thread, its own
/// copies of `function` and `args`, and its own listener on the one socket. Returns when all have
/// ended. The first to fail cancels the others, and its exception is rethrown.
template <socket_listener Listener, std::copy_constructible F, std::copy_constructible... Args>
  requires async_function<F, Listener, Args...>
void run_per_core(per_core_options options, Listener listening, F function, Args... args) {
  detail::require_real("run_per_core");
  const std::size_t count = options.threads > 0 ? options.threads : available_cores();
  detail::loop_threads loops;
  try {
    for (std::size_t index = 0; index < count; ++index)
      loops.start(options.loop, function, listening.duplicate(), args...);
  } catch (...) {
    loops.fail(std::current_exception());
  }
  listening.close();
  loops.join();
}

template <socket_listener Listener, std::copy_constructible F, std::copy_constructible... Args>
  requires async_function<F, Listener, Args...>
void run_per_core(Listener listening, F function, Args... args) {
  run_per_core(per_core_options{}, std::move(listening), std::move(function), std::move(args)...);
}

}  // namespace rondo
