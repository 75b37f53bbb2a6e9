#pragma once

#include <cerrno>
#include <concepts>
#include <rondo/backend/ring.hpp>
#include <rondo/core/loop.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo {
namespace detail {

template <std::invocable<io_uring_sqe*> Prepare>
class [[nodiscard]] ring_operation final : public operation,
                                           private file_request,
                                           private custom_entry {
 public:
  explicit ring_operation(Prepare function) : prepare_(std::move(function)) {}

  [[nodiscard]] std::string describe() const override { return "a ring call"; }
  [[nodiscard]] int value() const noexcept { return result; }

 private:
  bool start() override {
    require_real("a ring call");
    if (rondo::loop::current().backend() != backend::io_uring) return fail(EOPNOTSUPP);
    code = opcode::custom;
    data = static_cast<custom_entry*>(this);
    loop().io().start(*this);
    keep_alive(true);
    return false;
  }

  void prepare(io_uring_sqe* entry) noexcept override { prepare_(entry); }
  void on_cancel() noexcept override { loop().io().cancel(*this); }

  void complete() noexcept override {
    if (cancel_requested() && (result == -ECANCELED || result == -EINTR))
      set_cancelled();
    else if (result < 0)
      set_error(-result);
    finish_now();
  }

  Prepare prepare_;
};

}  // namespace detail

namespace lowlevel {

/// Submits one io_uring entry, which `prepare(io_uring_sqe*)` fills in just before the loop next
/// polls. That must not throw or use rondo. Gives the CQE's result, or throws it if it is negative;
/// on epoll it throws `operation_not_supported`. When it is cancelled, it ends only once the kernel
/// has let go.
template <std::invocable<io_uring_sqe*> Prepare>
detail::ring_operation<std::decay_t<Prepare>> ring_call(Prepare&& prepare) {
  refuse_temporary_closure<Prepare>();
  return detail::ring_operation<std::decay_t<Prepare>>(std::forward<Prepare>(prepare));
}

}  // namespace lowlevel
}  // namespace rondo
