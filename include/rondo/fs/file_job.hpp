#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/base/worker_pool.hpp>
#include <rondo/core/awaitable.hpp>
#include <rondo/io/file_state.hpp>
#include <rondo/pool/blocking.hpp>
#include <stop_token>
#include <string>
#include <system_error>
#include <utility>

namespace rondo::detail {

/// What the function of a `file_job` is given, on the worker.
struct job_step {
  /// Passes on a system call's result, or fails the job with `errno`.
  template <std::signed_integral T>
  T check(T result) const {
    return detail::check(result, what);
  }
  void check(std::error_code code) const {
    if (code) throw error(code, what);
  }
  [[noreturn]] void fail(int number) const { throw_errno(number, what); }

  /// Only where stopping leaves no effect.
  void stop_if_cancelled() const {
    if (stop.stop_requested()) throw cancelled{};
  }

  std::string what;
  /// That of the job's file, if it has one.
  int fd = -1;
  std::stop_token stop{};
};

template <result_value T>
struct job_call {
  T operator()(std::stop_token stop) const {
    step->stop = std::move(stop);
    return function(*step);
  }

  std::function<T(const job_step&)> function;
  job_step* step;
};

/// Blocking calls that the ring lacks, made on the file threads. Once begun, it is awaited.
template <result_value T = void>
class [[nodiscard]] file_job final : public operation, private waiter {
 public:
  using function = std::function<T(const job_step&)>;

  file_job(std::string what, function call) : step_{std::move(what)}, call_(std::move(call)) {}
  file_job(const char* verb, file_state& file, function call)
      : step_{verb + (' ' + file.name)}, call_(std::move(call)), file_(&file) {}

  /// The same, keeping the loop alive or not.
  [[nodiscard]] file_job with_ref(bool ref) && noexcept {
    ref_ = ref;
    return std::move(*this);
  }

  [[nodiscard]] std::string describe() const override { return step_.what; }
  [[nodiscard]] bool keeps_alive() const noexcept override {
    return running_ && running_->keeps_alive();
  }
  T value() { return running_->value(); }

 private:
  using pool_job = blocking_operation_for<job_call<T>>;

  bool start() override {
    pool_job job(file_pool().shared_from_this(), job_call<T>{std::move(call_), &step_});
    if (file_) step_.fd = pin_.emplace(*file_, step_.what).fd();
    if (!ref_ || (file_ && !file_->has_ref()))
      running_.emplace(std::move(job).unref());
    else
      running_.emplace(std::move(job));
    if (!running_->begin(*this, false)) return false;
    conclude();
    return true;
  }

  void on_cancel() noexcept override { running_->cancel(); }

  void on_finished(operation& /*finished*/) noexcept override {
    conclude();
    finish_now();
  }

  void conclude() noexcept {
    adopt_outcome(*running_);
    pin_.reset();
  }

  job_step step_;
  function call_;
  ref_ptr<file_state> file_;
  std::optional<file_pin> pin_;
  std::optional<pool_job> running_;
  bool ref_ = true;
};

}  // namespace rondo::detail
