#pragma once

// Older liburing headers bring in the kernel's BLOCK_SIZE, a name that programs use too.
#pragma push_macro("BLOCK_SIZE")
#include <liburing.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#pragma pop_macro("BLOCK_SIZE")

#include <algorithm>
#include <atomic>
#include <rondo/backend/driver.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>

namespace rondo::detail {

// liburing maps memory by raw system calls, so ThreadSanitizer would take two threads' successive
// rings at one address for a race. Passing through this tells it the order.
[[gnu::visibility("default")]] inline constinit std::atomic<unsigned> ring_changes = 0;

/// Owns an io_uring instance. It needs Linux 5.19, and uses the task-work mode of 6.1 if it can.
class ring {
 public:
  explicit ring(unsigned entries) {
    constexpr unsigned required = IORING_SETUP_CQSIZE | IORING_SETUP_SUBMIT_ALL |
                                  IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG;
    constexpr unsigned deferred = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN;
    int result = set_up(entries, required | deferred);
    if (result == -EINVAL) result = set_up(entries, required);
    if (result == -EINVAL) throw_errno(EINVAL, "io_uring_setup (rondo needs Linux 5.19)");
    if (result < 0) throw_errno(-result, "io_uring_setup");
    ++ring_changes;
  }
  ring(ring&&) = delete;
  ~ring() {
    ++ring_changes;
    ::io_uring_queue_exit(&ring_);
  }

  [[nodiscard]] io_uring* get() noexcept { return &ring_; }

  /// Null if the submission queue is full.
  [[nodiscard]] io_uring_sqe* next_entry() noexcept { return ::io_uring_get_sqe(&ring_); }

  [[nodiscard]] bool has_unsubmitted() const noexcept { return ::io_uring_sq_ready(&ring_) > 0; }
  [[nodiscard]] bool has_completions() const noexcept { return ::io_uring_cq_ready(&ring_) > 0; }

  /// The kernel holds completions that only a system call brings out.
  [[nodiscard]] bool withholds_completions() const noexcept {
    const unsigned flags = std::atomic_ref(*ring_.sq.kflags).load(std::memory_order_relaxed);
    return (flags & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW)) != 0;
  }

  /// Submits, then waits up to `timeout` for a completion. Gives 0 or a lasting `errno`.
  [[nodiscard]] int enter(duration timeout) noexcept {
    // Those of Linux 6.15. Without the flag, the wait of an idle server is counted as iowait.
    // liburing 2.3 cannot pass it, so the queue's tail is published and the call made here.
    constexpr unsigned feature_no_iowait = 1U << 17;
    constexpr unsigned no_iowait = 1U << 7;
    ring_.sq.sqe_head = ring_.sq.sqe_tail;
    std::atomic_ref(*ring_.sq.ktail).store(ring_.sq.sqe_tail, std::memory_order_release);

    const bool waits = timeout > duration::zero();
    const __kernel_timespec limit = to_timespec(timeout);
    io_uring_getevents_arg arguments{};
    if (waits && timeout != duration::max())
      arguments.ts = reinterpret_cast<std::uintptr_t>(&limit);
    const unsigned flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG |
                           ((ring_.features & feature_no_iowait) != 0 ? no_iowait : 0);
    const int result =
        result_of(::syscall(SYS_io_uring_enter, ring_.ring_fd, ::io_uring_sq_ready(&ring_),
                            waits ? 1U : 0U, flags, &arguments, sizeof arguments));
    const bool passing =
        result == -ETIME || result == -EINTR || result == -EAGAIN || result == -EBUSY;
    return result >= 0 || passing ? 0 : -result;
  }

  template <std::invocable<const io_uring_cqe&> Visit>
  void consume_completions(Visit visit) noexcept {
    unsigned head = 0;
    unsigned count = 0;
    io_uring_cqe* completion = nullptr;
    io_uring_for_each_cqe(&ring_, head, completion) {
      visit(*completion);
      ++count;
    }
    ::io_uring_cq_advance(&ring_, count);
  }

 private:
  int set_up(unsigned entries, unsigned flags) noexcept {
    // The kernel allows 65,536 completions, and refuses more as it would an unknown flag.
    entries = std::clamp(entries, 1U, 16'384U);
    io_uring_params parameters{};
    parameters.flags = flags;
    parameters.cq_entries = 4 * entries;
    return ::io_uring_queue_init_params(entries, &ring_, &parameters);
  }

  io_uring ring_{};
};

}  // namespace rondo::detail
