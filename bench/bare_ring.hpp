#pragma once

#include <liburing.h>

#include <concepts>
#include <cstdlib>

/// A ring in its fastest mode, with nothing on top.
class bare_ring {
 public:
  bare_ring() {
    io_uring_params parameters{};
    parameters.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                       IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE;
    parameters.cq_entries = 32768;
    if (::io_uring_queue_init_params(4096, &ring_, &parameters) < 0) std::abort();
    ::io_uring_register_ring_fd(&ring_);
  }
  bare_ring(bare_ring&&) = delete;
  ~bare_ring() { ::io_uring_queue_exit(&ring_); }

  io_uring_sqe* entry(void* owner) {
    io_uring_sqe* next = nullptr;
    while ((next = ::io_uring_get_sqe(&ring_)) == nullptr) ::io_uring_submit(&ring_);
    ::io_uring_sqe_set_data(next, owner);
    return next;
  }

  /// Submits, waits, and calls `handle(owner, result)` for each completion.
  void turn(std::invocable<void*, int> auto handle) {
    ::io_uring_submit_and_wait(&ring_, 1);
    unsigned head = 0;
    unsigned count = 0;
    io_uring_cqe* completion = nullptr;
    io_uring_for_each_cqe(&ring_, head, completion) {
      handle(::io_uring_cqe_get_data(completion), completion->res);
      ++count;
    }
    ::io_uring_cq_advance(&ring_, count);
  }

 private:
  io_uring ring_{};
};
