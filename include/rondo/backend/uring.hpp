#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <cstring>
#include <rondo/backend/buffer_ring.hpp>
#include <rondo/backend/driver.hpp>
#include <rondo/backend/epoll.hpp>
#include <rondo/backend/ring.hpp>
#include <rondo/backend/ring_entries.hpp>
#include <rondo/base/log.hpp>
#include <rondo/base/mailbox.hpp>
#include <utility>

namespace rondo::detail {

/// Gathers a turn's receives and file requests, and submits them with the wait in one system call.
///
/// Other requests that have to wait do so in an epoll instance, which the ring polls. A request on
/// the ring holds its socket open until some milliseconds after the process has died, which would
/// keep a restarted server from binding; epoll holds nothing.
///
/// A request is in `queued_`, in `starved_`, with the kernel (and in `to_cancel_` if that is
/// wanted), or in `finished_`. Entries are written only just before they are submitted, so none
/// can name a descriptor that was closed and reused meanwhile.
class uring_driver final : public driver {
 public:
  uring_driver(const std::shared_ptr<mailbox>& mail, unsigned entries)
      : ring_(entries), buffers_(ring_), mailbox_(mail) {
    // A sandbox may allow a ring to be made, yet not entered.
    write_entries();
    if (const int number = ring_.enter({})) throw_errno(number, "io_uring_enter");
  }

  bool start(socket_request& call) noexcept override {
    call.ring_notes_ = {};
    if (!is_receive(call.code)) return readiness_.start(call);
    if (!call.expects_wait && try_call(call)) return true;
    // A connect or a write may have left it registered, and then each arrival would wake epoll too.
    if (call.target->out_ == nullptr) readiness_.unwatch(*call.target);
    call.target->ring_receives_ = true;
    call.target->in_ = &call;
    queued_.push_back(call);
    return false;
  }

  void start(file_request& call) override {
    call.ring_notes_ = {};
    if (call.try_in_place(in_place_room_)) return finished_.push_back(call);
    if (call.needs_worker) return file_pool().submit(call, mailbox_);
    call.note_position();
    queued_.push_back(call);
  }

  void cancel(request& call) noexcept override {
    if (!is_file_opcode(call.code) && !is_on_ring(static_cast<socket_request&>(call)))
      return readiness_.cancel(call);
    if (call.ring_notes_.cancel_wanted) return;
    call.ring_notes_.cancel_wanted = true;
    if (call.ring_notes_.in_kernel)
      to_cancel_.push_back(call);
    else if (is_file_opcode(call.code) && withdraw_from_pool(static_cast<file_request&>(call)))
      finish(call, -ECANCELED);
  }

  void forget(source& target) noexcept override {
    readiness_.forget(target);
    if (target.in_ == nullptr) return;
    cancel(*target.in_);
    // A request holds its file open, so until it is back the peer would see no end of stream.
    exchange({});
  }

  intrusive_list<request> wait(duration timeout) noexcept override {
    eventfd_t ignored = 0;
    if (completion_fd_) ::eventfd_read(completion_fd_.get(), &ignored);
    in_place_room_ = in_place_limit;
    exchange(readiness_.has_work() ? duration::zero() : timeout);
    wakeup_.fired = false;
    if (std::exchange(epoll_.fired, false) || readiness_.has_work()) {
      intrusive_list<request> ready = readiness_.wait({});
      finished_.splice_back(ready);
    }
    return std::move(finished_);
  }

  [[nodiscard]] bool has_work() const noexcept override {
    return !queued_.empty() || !to_cancel_.empty() || !finished_.empty() || has_fired() ||
           readiness_.has_work() || ring_.has_completions() || ring_.withholds_completions();
  }

  // The ring's own descriptor says nothing of completions that the kernel has deferred.
  [[nodiscard]] int descriptor() override {
    if (!completion_fd_) {
      unique_fd made = own_new_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
      const int result = ::io_uring_register_eventfd(ring_.get(), made.get());
      if (result < 0) throw_errno(-result, "io_uring_register_eventfd");
      completion_fd_ = std::move(made);
    }
    return completion_fd_.get();
  }

 private:
  // Requests go by their address.
  static constexpr std::uint64_t cancel_tag = 0;
  static constexpr std::uint64_t wakeup_tag = 1;
  static constexpr std::uint64_t epoll_tag = 2;

  /// A multishot poll of one of the driver's own descriptors.
  struct standing_poll {
    bool armed = false;
    bool fired = false;
  };

  [[nodiscard]] bool has_fired() const noexcept { return wakeup_.fired || epoll_.fired; }

  static bool is_on_ring(const socket_request& call) noexcept {
    return call.target->ring_receives_ && call.target->in_ == &call;
  }

  static bool withdraw_from_pool(file_request& call) noexcept {
    return call.needs_worker && file_pool().withdraw(call);
  }

  void exchange(duration timeout) noexcept {
    write_entries();
    if (!finished_.empty() || !to_cancel_.empty() || !starved_.empty() || has_fired()) timeout = {};
    if (timeout > duration::zero() || ring_.has_unsubmitted()) enter(timeout);
    reap();
    settle();
    // Only now, or a cancel would beat a request whose data is there but not yet looked at.
    while (!to_cancel_.empty()) {
      write_cancels();
      settle();
    }
  }

  // One call brings out only some of the deferred completions, and some need a second try.
  void settle() noexcept {
    while (has_entries_to_write() || ring_.withholds_completions()) {
      const bool only_asking = !has_entries_to_write();
      for (int count = 0; count < buffer_ring::capacity && !starved_.empty(); ++count)
        queued_.push_back(starved_.front());
      write_entries();
      enter({});
      if (only_asking && !ring_.has_completions()) {
        // Another core may raise the kernel's flag just after its work was done. The flag then
        // stays up until more work has run, which waking the mailbox provides.
        if (ring_.withholds_completions()) mailbox_->wake();
        return;
      }
      reap();
    }
  }

  [[nodiscard]] bool has_entries_to_write() const noexcept {
    return !queued_.empty() || !starved_.empty() || !wakeup_.armed || !epoll_.armed ||
           ring_.has_unsubmitted();
  }

  void enter(duration timeout) noexcept {
    if (const int number = ring_.enter(timeout))
      fatal("the ring failed with operations in flight: ", std::strerror(number));
  }

  io_uring_sqe* next_entry() noexcept {
    io_uring_sqe* entry = nullptr;
    while ((entry = ring_.next_entry()) == nullptr) {
      enter({});
      reap();
    }
    return entry;
  }

  void arm(standing_poll& poll, int fd, std::uint64_t tag) noexcept {
    if (poll.armed) return;
    io_uring_sqe* const entry = next_entry();
    ::io_uring_prep_poll_multishot(entry, fd, POLLIN);
    entry->user_data = tag;
    poll.armed = true;
  }

  // Without IOSQE_ASYNC the kernel first tries an entry on this thread, where an open may wait for
  // a server and a cached read goes on until it has copied everything.
  void prepare_file_entry(io_uring_sqe* entry, const file_request& call) noexcept {
    prepare(entry, call);
    if (call.code == opcode::custom) return;
    if (call.may_try_in_place && call.size <= in_place_room_)
      in_place_room_ -= call.size;
    else
      entry->flags |= IOSQE_ASYNC;
  }

  void write_entries() noexcept {
    arm(wakeup_, mailbox_->wakeup_fd(), wakeup_tag);
    arm(epoll_, readiness_.descriptor(), epoll_tag);
    while (request* const call = queued_.pop_front()) {
      if (call->code == opcode::recv_pooled) {
        pooled_receives_ = true;
        if (!buffers_.replenish()) {
          finish(*call, -ENOMEM);
          continue;
        }
      }
      io_uring_sqe* const entry = next_entry();
      if (is_file_opcode(call->code))
        prepare_file_entry(entry, static_cast<file_request&>(*call));
      else
        prepare(entry, static_cast<socket_request&>(*call));
      ::io_uring_sqe_set_data(entry, call);
      call->ring_notes_.in_kernel = true;
      if (call->ring_notes_.cancel_wanted) to_cancel_.push_back(*call);
    }
  }

  // A cancel's completion may come first; only the request's own says that it is over.
  void write_cancels() noexcept {
    while (request* const call = to_cancel_.pop_front()) {
      call->ring_notes_.cancel_sent = true;
      io_uring_sqe* const entry = next_entry();
      ::io_uring_prep_cancel(entry, call, 0);
      entry->user_data = cancel_tag;
    }
  }

  void reap() noexcept {
    ring_.consume_completions([this](const io_uring_cqe& completion) {
      if (completion.user_data == wakeup_tag || completion.user_data == epoll_tag) {
        standing_poll& poll = completion.user_data == wakeup_tag ? wakeup_ : epoll_;
        poll = {.armed = (completion.flags & IORING_CQE_F_MORE) != 0, .fired = true};
      } else if (completion.user_data != cancel_tag) {
        on_completion(*static_cast<request*>(::io_uring_cqe_get_data(&completion)), completion);
      }
    });
    // Without memory the receives come back starved, and fail when they are written again.
    if (pooled_receives_) static_cast<void>(buffers_.replenish());
  }

  void on_completion(request& call, const io_uring_cqe& completion) noexcept {
    if (call.code == opcode::custom) return on_custom_completion(call, completion);
    const int result = completion.res;
    if ((completion.flags & IORING_CQE_F_BUFFER) != 0) {
      const auto id = static_cast<std::uint16_t>(completion.flags >> IORING_CQE_BUFFER_SHIFT);
      const std::size_t count = result > 0 ? static_cast<std::size_t>(result) : 0;
      *static_cast<buffer*>(call.data) = buffers_.take(id, count);
    }
    call.ring_notes_.in_kernel = false;
    finish_or_retry(call, result);
  }

  // A multishot or zero-copy entry gives several CQEs. The first is its result, and the last ends
  // it.
  void on_custom_completion(request& call, const io_uring_cqe& completion) noexcept {
    if (!call.ring_notes_.has_result) call.result = completion.res;
    call.ring_notes_.has_result = true;
    call.ring_notes_.in_kernel = (completion.flags & IORING_CQE_F_MORE) != 0;
    if (call.ring_notes_.in_kernel)
      cancel(call);
    else
      finish(call, call.result);
  }

  void finish_or_retry(request& call, int result) noexcept {
    const bool starved = result == -ENOBUFS && call.code == opcode::recv_pooled;
    if (starved) buffers_.deepen();
    const bool not_ready = result == -EAGAIN && !is_file_opcode(call.code);
    const bool interrupted = result == -EINTR && call.code != opcode::close;
    if (!starved && !not_ready && !interrupted) {
      finish(call, result);
    } else if (call.ring_notes_.cancel_sent || (call.ring_notes_.cancel_wanted && !starved)) {
      finish(call, -ECANCELED);
    } else if (not_ready) {
      // Older kernels honour O_NONBLOCK on the ring.
      static_cast<socket_request&>(call).target->ring_receives_ = false;
      if (readiness_.await_edge(static_cast<socket_request&>(call))) finish(call, call.result);
    } else {
      (starved ? starved_ : queued_).push_back(call);
    }
  }

  void finish(request& call, int result) noexcept {
    call.result = result;
    if (is_file_opcode(call.code)) {
      static_cast<file_request&>(call).fix_position();
    } else {
      auto& done = static_cast<socket_request&>(call);
      done.target->in_ = nullptr;
      done.target->ring_receives_ = false;
    }
    finished_.push_back(call);
  }

  ring ring_;
  buffer_ring buffers_;
  epoll_driver readiness_;
  std::shared_ptr<mailbox> mailbox_;
  unique_fd completion_fd_;
  intrusive_list<request> queued_;
  intrusive_list<request> starved_;
  intrusive_list<request> to_cancel_;
  intrusive_list<request> finished_;
  standing_poll wakeup_;
  standing_poll epoll_;
  bool pooled_receives_ = false;
};

}  // namespace rondo::detail
