#pragma once

#include <cerrno>
#include <exception>
#include <rondo/backend/file_request.hpp>
#include <rondo/core/operation.hpp>
#include <utility>

namespace rondo::detail {

/// One file request, or several in a row. It always resumes in the poll phase.
class file_call : public operation, protected file_request {
 protected:
  explicit file_call(opcode call) noexcept { code = call; }
  file_call(file_call&&) noexcept = default;
  ~file_call() = default;

  /// Takes a `result` that is no error. False, with the next request filled in, if one is needed.
  /// From then on the operation cannot be cancelled.
  virtual bool advance() noexcept { return true; }
  /// Told of `EAGAIN`. True if it will `try_submit` the request again later.
  virtual bool will_retry() noexcept { return false; }

  /// Whether an earlier request of this operation has had an effect.
  [[nodiscard]] bool committed() const noexcept { return committed_; }

  /// The last request is back.
  virtual void on_over() noexcept {}

  bool start() override {
    keep_alive(true);
    submit();
    return false;
  }

  void submit() {
    loop().io().start(*this);
    loop().job_began();
    running_ = true;
  }

  /// False if the operation has failed instead.
  bool try_submit() noexcept {
    try {
      submit();
    } catch (...) {
      set_exception(std::current_exception());
    }
    return running_;
  }

  void on_cancel() noexcept final {
    keep_alive(true);
    if (!running_)
      operation::on_cancel();
    else if (!committed_)
      loop().io().cancel(*this);
  }

 private:
  void complete() noexcept final {
    loop().job_ended();
    running_ = false;
    if ((result == -ECANCELED || result == -EAGAIN) && cancel_requested() && !committed_) {
      set_cancelled();
    } else if (result == -ECANCELED && !std::exchange(needs_worker, true)) {
      // The ring says this when it cannot start a thread. The pool has one, or says why not.
      if (try_submit()) return;
    } else if (result == -EAGAIN && will_retry()) {
      return;
    } else if (result < 0) {
      set_error(-result);
    } else if (!advance()) {
      committed_ = true;
      if (try_submit()) return;
    }
    on_over();
    finish_now();
  }

  bool running_ = false;
  bool committed_ = false;
};

}  // namespace rondo::detail
