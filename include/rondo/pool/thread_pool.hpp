#pragma once

#include <cerrno>
#include <cstddef>
#include <memory>
#include <rondo/base/worker_pool.hpp>
#include <rondo/pool/abandonable.hpp>
#include <rondo/pool/blocking.hpp>
#include <string>
#include <utility>

namespace rondo {

/// Worker threads apart from those of `blocking`, so that slow jobs cannot starve others. Any
/// number of loops may share one. Threads start on demand. When the pool is destroyed they finish
/// the jobs that were submitted, and end.
class thread_pool {
 public:
  /// `threads` is 1 to 1024. They are named after the pool.
  thread_pool(const std::string& name, std::size_t threads)
      : workers_(std::make_shared<detail::worker_pool>(name, threads)) {
    if (threads < 1 || threads > detail::worker_pool::max_threads)
      detail::throw_errno(EINVAL, "pool " + name + " must have 1 to 1024 threads");
  }
  thread_pool(thread_pool&&) = delete;
  ~thread_pool() { workers_->retire(); }

  /// Like `blocking`, on this pool.
  template <class F, class... Args>
    requires blocking_function<F, Args...>
  detail::blocking_operation_for<F, Args...> run(F&& function, Args&&... args) const {
    refuse_temporary_closure<F, Args...>();
    return detail::blocking_operation_for<F, Args...>(workers_, std::forward<F>(function),
                                                      std::forward<Args>(args)...);
  }

  /// Like `run`, for calls that cannot be stopped and have no effect worth waiting for. Cancelling
  /// ends the await at once and drops the result, so the function must borrow nothing.
  template <class F, class... Args>
    requires blocking_function<F, Args...>
  detail::abandonable_operation_for<F, Args...> run_abandonable(F&& function,
                                                                Args&&... args) const {
    refuse_temporary_closure<F, Args...>();
    return detail::abandonable_operation_for<F, Args...>(workers_, std::forward<F>(function),
                                                         std::forward<Args>(args)...);
  }

  [[nodiscard]] const std::string& name() const noexcept { return workers_->name(); }
  [[nodiscard]] std::size_t size() const noexcept { return workers_->size(); }

 private:
  std::shared_ptr<detail::worker_pool> workers_;
};

}  // namespace rondo
