#pragma once

#include <memory>
#include <rondo/base/worker_pool.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/pool/blocking.hpp>
#include <string>
#include <utility>

namespace rondo::detail {

/// A pool job that is left behind when it is cancelled, so the await ends on time. The job lives
/// on the heap and then frees itself, on the loop or, if that has ended, on the worker.
template <class Call>
class [[nodiscard]] abandonable_operation final : public operation {
 public:
  template <class... Parts>
  explicit abandonable_operation(std::shared_ptr<worker_pool> pool, Parts&&... parts)
      : pool_(std::move(pool)), job_(std::make_unique<job>(std::forward<Parts>(parts)...)) {}

  [[nodiscard]] std::string describe() const override { return "a job on pool " + pool_->name(); }
  typename Call::value_type value() { return job_->call.take(); }

 private:
  struct job final : work {
    template <class... Parts>
    explicit job(Parts&&... parts) : call(std::in_place, std::forward<Parts>(parts)...) {}

    void execute() noexcept override { call.execute(); }
    void discard() noexcept override { delete this; }

    void deliver() noexcept override {
      if (awaiting == nullptr) {
        discard();
        return;
      }
      awaiting->loop().job_ended();
      call.report_to(*awaiting);
      awaiting->finish_now();
    }

    Call call;
    abandonable_operation* awaiting = nullptr;
  };

  bool start() override {
    job_->awaiting = this;
    pool_->submit(*job_, loop().mail());
    loop().job_began();
    keep_alive(true);
    return false;
  }

  void on_cancel() noexcept override {
    if (!pool_->withdraw(*job_)) {
      job_->call.request_stop();
      job_.release()->awaiting = nullptr;
    }
    loop().job_ended();
    operation::on_cancel();
  }

  std::shared_ptr<worker_pool> pool_;
  std::unique_ptr<job> job_;
};

template <class F, class... Args>
using abandonable_operation_for = abandonable_operation<blocking_call_for<F, Args...>>;

}  // namespace rondo::detail
