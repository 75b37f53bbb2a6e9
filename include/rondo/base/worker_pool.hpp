#pragma once

#include <pthread.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <rondo/base/error.hpp>
#include <rondo/base/intrusive_list.hpp>
#include <rondo/base/mailbox.hpp>
#include <rondo/base/pool_registry.hpp>
#include <rondo/base/signal_mask.hpp>
#include <rondo/base/simulator.hpp>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace rondo::detail {

/// A job for a worker thread, which then posts it back to its loop.
class work : public posted_message {
 public:
  /// Runs on the worker.
  virtual void execute() noexcept = 0;
  /// Runs on the worker instead of `deliver`, if the loop did not stay for the result.
  virtual void discard() noexcept {}

 protected:
  work() noexcept = default;
  work(work&&) noexcept = default;
  ~work() = default;

 private:
  friend class worker_pool;
  std::shared_ptr<mailbox> reply_to_;
  bool queued_ = false;
};

/// Threads, started on demand, that take work first in, first out. They share the pool's
/// ownership and are never joined, since a job may be stuck; see `exit_barrier`.
class worker_pool : public std::enable_shared_from_this<worker_pool>,
                    public list_hook<worker_pool> {
 public:
  static constexpr std::size_t max_threads = 1024;

  worker_pool(std::string name, std::size_t threads) : name_(std::move(name)), limit_(threads) {
    const std::lock_guard guard(all_pools().mutex);
    all_pools().members.push_back(*this);
  }

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] std::size_t size() const noexcept { return limit_; }

  /// With the registry's lock held: the jobs that wait for a thread, and those that have one.
  [[nodiscard]] std::pair<std::size_t, std::size_t> load() const noexcept {
    if (!state_ || state_->forks != all_pools().forks) return {};
    std::size_t queued = 0;
    for ([[maybe_unused]] const work& each : state_->queue) ++queued;
    return {queued, state_->threads - state_->idle};
  }

  /// With no `reply_to`, the job is discarded once it has run.
  void submit(work& job, std::shared_ptr<mailbox> reply_to) {
    if (thread_simulator != nullptr && reply_to)
      return thread_simulator->submit(job, name_, limit_ == 1);
    std::unique_lock guard = lock();
    std::condition_variable* const sleeper = wake_or_start_thread();
    if (reply_to) ++reply_to->jobs_sent;
    job.reply_to_ = std::move(reply_to);
    job.queued_ = true;
    state_->queue.push_back(job);
    guard.unlock();
    if (sleeper != nullptr) sleeper->notify_one();
  }

  /// Takes `job` back, unless a worker has begun it.
  bool withdraw(work& job) noexcept {
    if (thread_simulator != nullptr) return thread_simulator->withdraw(job);
    const std::lock_guard guard(all_pools().mutex);
    if (!std::exchange(job.queued_, false)) return false;
    job.unlink();
    ++std::exchange(job.reply_to_, nullptr)->jobs_back;
    return true;
  }

  /// From now on a thread that finds no work ends.
  void retire() noexcept {
    const std::lock_guard guard(all_pools().mutex);
    retired_ = true;
    if (state_ && state_->forks == all_pools().forks) state_->wanted.notify_all();
  }

  ~worker_pool() {
    const std::lock_guard guard(all_pools().mutex);
    unlink();
    forget_parents_threads();
  }
  worker_pool(worker_pool&&) = delete;

 private:
  struct thread_state {
    unsigned forks = all_pools().forks;
    intrusive_list<work, posted_message> queue;
    std::condition_variable wanted;
    std::size_t threads = 0;
    std::size_t idle = 0;
    bool waking = false;
    /// The last job took less than waking a thread would.
    bool jobs_are_brief = false;
    std::size_t jobs_begun = 0;
    /// One of the idle threads waits here instead, and looks at the queue now and then.
    std::condition_variable standby;
    bool standing_by = false;
    thread_state* parents = nullptr;
  };

  // After a fork the threads are gone, and destroying what they waited on would hang.
  thread_state* forget_parents_threads() noexcept {
    return state_ && state_->forks != all_pools().forks ? state_.release() : nullptr;
  }

  std::unique_lock<std::mutex> lock() {
    std::unique_lock guard(all_pools().mutex);
    if (thread_state* const parents = forget_parents_threads(); !state_) {
      state_ = std::make_unique<thread_state>();
      state_->parents = parents;
    }
    return guard;
  }

  // One thread is on its way at a time, and it wakes the next if work is left. Gives where the
  // caller must wake one, if anywhere.
  std::condition_variable* wake_or_start_thread() {
    const bool one_is_enough = state_->jobs_are_brief && state_->idle < state_->threads;
    if (state_->waking || (one_is_enough && state_->standing_by)) return nullptr;
    if (state_->idle > 0) {
      state_->waking = true;
      return state_->standing_by && state_->idle == 1 ? &state_->standby : &state_->wanted;
    }
    if (state_->threads == limit_) return nullptr;
    try {
      const blocked_signals inherited;
      std::thread([self = shared_from_this()] { self->serve(); }).detach();
      ++state_->threads;
      state_->waking = true;
    } catch (const std::exception&) {
      // The threads that exist will get to the job.
      if (state_->threads == 0) throw_errno(EAGAIN, "start a thread for pool " + name_);
    }
    return nullptr;
  }

  void serve() noexcept {
    ::pthread_setname_np(::pthread_self(), name_.substr(0, 15).c_str());
    std::unique_lock guard(all_pools().mutex);
    state_->waking = false;
    while (!retired_ || !state_->queue.empty() || all_pools().is_exiting) {
      if (work* const job = state_->queue.pop_front())
        run(*job, guard);
      else
        wait_for_work(guard);
    }
    --state_->threads;
    count_ending_thread();
  }

  void run(work& job, std::unique_lock<std::mutex>& guard) noexcept {
    job.queued_ = false;
    ++state_->jobs_begun;
    std::condition_variable* const sleeper =
        state_->queue.empty() ? nullptr : wake_or_start_thread();
    guard.unlock();
    if (sleeper != nullptr) sleeper->notify_one();
    const auto began = std::chrono::steady_clock::now();
    job.execute();
    const bool brief = std::chrono::steady_clock::now() - began < std::chrono::microseconds(5);
    reply(job);
    guard.lock();
    state_->jobs_are_brief = brief;
  }

  // While jobs are brief one thread does them all. In case the next is not, another stands by, and
  // joins in when it sees that none has begun for a while.
  void wait_for_work(std::unique_lock<std::mutex>& guard) noexcept {
    ++state_->idle;
    if (state_->jobs_are_brief && !state_->standing_by) {
      state_->standing_by = true;
      std::size_t seen = 0;
      do seen = state_->jobs_begun;
      while (state_->standby.wait_for(guard, std::chrono::microseconds(250)) ==
                 std::cv_status::timeout &&
             seen != state_->jobs_begun && !was_notified());
      state_->standing_by = false;
      if (seen == state_->jobs_begun) state_->jobs_are_brief = false;
    } else {
      state_->wanted.wait(guard);
    }
    --state_->idle;
    state_->waking = false;
  }

  // A notification can coincide with the timeout.
  [[nodiscard]] bool was_notified() const noexcept { return retired_ || state_->waking; }

  static void reply(work& job) noexcept {
    const std::shared_ptr<mailbox> reply_to = std::move(job.reply_to_);
    if (!reply_to || !reply_to->post(job)) job.discard();
    if (reply_to) ++reply_to->jobs_back;
  }

  std::string name_;
  std::size_t limit_;
  std::unique_ptr<thread_state> state_;
  bool retired_ = false;
};

/// Has `exit` wait a moment for busy workers, before it tears down the libraries that they may be
/// running in. The main thread's `thread_local` variables are the first thing that it destroys.
class exit_barrier {
 public:
  exit_barrier() noexcept = default;
  exit_barrier(exit_barrier&&) = delete;
  ~exit_barrier() {
    // A shared object may have been loaded by another thread, whose end is not the process's.
    if (::gettid() != ::getpid()) return;
    const auto give_up = std::chrono::steady_clock::now() + std::chrono::milliseconds(250);
    while (!stop_workers() && std::chrono::steady_clock::now() < give_up)
      std::this_thread::sleep_for(std::chrono::microseconds(200));
  }

 private:
  // True once all of them are idle or gone.
  static bool stop_workers() noexcept {
    pool_registry& pools = all_pools();
    const std::lock_guard guard(pools.mutex);
    pools.is_exiting = true;
    for (const worker_pool& each : pools.members)
      if (each.load() != std::pair<std::size_t, std::size_t>()) return false;
    return pools.ending_threads == 0;
  }
};

inline const bool has_exit_barrier = [] {
  static thread_local const exit_barrier on_the_main_thread;
  return true;
}();

inline std::size_t configured_pool_size() {
  const char* const setting = std::getenv("RONDO_THREADPOOL_SIZE");
  if (setting == nullptr || *setting == '\0') return 4;
  const std::string_view text = setting;
  std::size_t size = 0;
  const char* const end = std::from_chars(text.begin(), text.end(), size).ptr;
  if (end != text.end() || size < 1 || size > worker_pool::max_threads)
    throw_errno(EINVAL, "RONDO_THREADPOOL_SIZE is \"" + std::string(text) + "\", not 1 to 1024");
  return size;
}

}  // namespace rondo::detail
