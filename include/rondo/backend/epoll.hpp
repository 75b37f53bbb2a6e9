#pragma once

#include <linux/time_types.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cstring>
#include <memory>
#include <rondo/backend/driver.hpp>
#include <rondo/base/log.hpp>
#include <rondo/base/mailbox.hpp>
#include <rondo/base/worker_pool.hpp>
#include <span>
#include <utility>

namespace rondo::detail {

/// Tries each call at once, and again on an edge. `wait` makes all its calls before any task
/// runs, so no event outlives the descriptor that it is about.
class epoll_driver final : public driver {
 public:
  /// For a driver within another, which takes the files and watches the mailbox.
  epoll_driver() : epoll_(own_new_fd(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")) {}

  explicit epoll_driver(std::shared_ptr<mailbox> mail) : epoll_driver() {
    mailbox_ = std::move(mail);
    check(watch(mailbox_->wakeup_fd(), EPOLLIN, nullptr), "epoll_ctl");
  }

  bool start(socket_request& call) noexcept override {
    if ((call.expects_wait && call.target->drained_) || !attempt(call)) return await_edge(call);
    if (!call.expects_wait) return true;
    finished_.push_back(call);
    return false;
  }

  /// For a request that has to wait. True if it failed instead.
  bool await_edge(socket_request& call) noexcept {
    source& target = *call.target;
    if (!target.in_epoll_) {
      call.result = result_of(watch(target.fd.get(), all_events, &target));
      if (call.result < 0) return true;
      target.in_epoll_ = true;
    }
    target.active(call.way) = &call;
    return false;
  }

  void start(file_request& call) override {
    if (call.try_in_place(in_place_room_)) return finished_.push_back(call);
    file_pool().submit(call, mailbox_);
  }

  void cancel(request& call) noexcept override {
    if (is_file_opcode(call.code)) {
      if (file_pool().withdraw(static_cast<file_request&>(call))) give_up(call);
      return;
    }
    auto& waiting = static_cast<socket_request&>(call);
    if (waiting.target->active(waiting.way) == &waiting) end(waiting);
  }

  void forget(source& target) noexcept override {
    // A connection that waits at a shared listener is left for a loop that stays.
    if (target.shared && target.in_ != nullptr) give_up(*std::exchange(target.in_, nullptr));
    if (target.in_ != nullptr && !target.ring_receives_) end(*target.in_);
    if (target.out_ != nullptr) end(*target.out_);
    // Closing is not enough: a duplicate or a forked child would keep the registration.
    unwatch(target);
  }

  void unwatch(source& target) const noexcept {
    if (target.in_epoll_) ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, target.fd.get(), nullptr);
    target.in_epoll_ = false;
  }

  intrusive_list<request> wait(duration timeout) noexcept override {
    in_place_room_ = in_place_limit;
    if (has_work()) timeout = {};
    for (int round = 0; round < max_rounds; ++round) {
      const std::size_t count = collect(std::exchange(timeout, {}));
      for (const epoll_event& event : std::span(events_).first(count)) handle(event);
      events_left_ = count == events_.size();
      if (!events_left_) break;
    }
    return std::move(finished_);
  }

  [[nodiscard]] bool has_work() const noexcept override {
    return !finished_.empty() || events_left_;
  }
  [[nodiscard]] int descriptor() override { return epoll_.get(); }

 private:
  static constexpr int max_rounds = 48;
  static constexpr std::uint32_t all_events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLPRI;
  static constexpr std::uint32_t broken = EPOLLHUP | EPOLLERR;
  // With any of these, a read may stop short of something that brings no further edge.
  static constexpr std::uint32_t irregular = broken | EPOLLRDHUP | EPOLLPRI;

  int watch(int fd, std::uint32_t events, source* target) const noexcept {
    epoll_event event{.events = events | EPOLLET, .data = {.ptr = target}};
    return ::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event);
  }

  static bool attempt(socket_request& call) noexcept {
    const bool finished = try_call(call);
    if (is_receive(call.code))
      call.target->drained_ = !call.target->always_try_ && drained_its_socket(call);
    return finished;
  }

  void give_up(request& call) noexcept {
    call.result = -ECANCELED;
    finished_.push_back(call);
  }

  void end(socket_request& call) noexcept {
    call.target->active(call.way) = nullptr;
    if (attempt(call))
      finished_.push_back(call);
    else
      give_up(call);
  }

  void retry(socket_request*& waiting) noexcept {
    if (waiting != nullptr && attempt(*waiting))
      finished_.push_back(*std::exchange(waiting, nullptr));
  }

  void handle(const epoll_event& event) noexcept {
    auto* const target = static_cast<source*>(event.data.ptr);
    if (target == nullptr) return;
    if ((event.events & irregular) != 0) target->always_try_ = true;
    if ((event.events & (EPOLLIN | irregular)) != 0) {
      target->drained_ = false;
      if (!target->ring_receives_) retry(target->in_);
    }
    if ((event.events & (EPOLLOUT | broken)) != 0) retry(target->out_);
  }

  std::size_t collect(duration timeout) noexcept {
    const int count = call_epoll(timeout);
    if (count < 0 && errno != EINTR) fatal("epoll_wait failed: ", std::strerror(errno));
    return static_cast<std::size_t>(std::max(count, 0));
  }

  int call_epoll(duration timeout) noexcept {
    const int room = static_cast<int>(events_.size());
    if (timeout == duration::max()) return ::epoll_wait(epoll_.get(), events_.data(), room, -1);
    if (precise_ && timeout > duration::zero()) {
      const __kernel_timespec limit = to_timespec(timeout);
      const long count =
          ::syscall(SYS_epoll_pwait2, epoll_.get(), events_.data(), room, &limit, nullptr, 0);
      // It needs Linux 5.11, and older container profiles refuse it.
      precise_ = count >= 0 || (errno != ENOSYS && errno != EPERM);
      if (precise_) return static_cast<int>(count);
    }
    const auto whole = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
    const auto limit = static_cast<int>(std::min<std::int64_t>(whole, INT_MAX));
    return ::epoll_wait(epoll_.get(), events_.data(), room, limit);
  }

  unique_fd epoll_;
  std::shared_ptr<mailbox> mailbox_;
  intrusive_list<request> finished_;
  std::array<epoll_event, 256> events_{};
  bool events_left_ = false;
  bool precise_ = true;
};

}  // namespace rondo::detail
