#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <rondo/backend/driver.hpp>
#include <rondo/backend/socket_request.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/sim/file_calls.hpp>
#include <rondo/sim/socket_table.hpp>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace rondo::detail {

/// The backend of one host's loop. It never waits: the world asks `next_due`, and moves the clock.
/// File requests and pool jobs run on the world's thread, in the poll phase, once their time is up.
class simulated_driver final : public driver {
 public:
  simulated_driver(timeline& time, socket_table& sockets, std::shared_ptr<disk> files) noexcept
      : time_(time), sockets_(sockets), files_(std::move(files)) {}

  bool start(socket_request& call) noexcept override {
    call.result = -ENETDOWN;
    if (has_crashed_ || (!call.expects_wait && try_call(call))) return true;
    call.target->active(call.way) = &call;
    call.expects_wait ? ready_.push_back(call) : park(call);
    return false;
  }

  void start(file_request& call) override { schedule({&call, &call, true}, disk_time()); }

  void submit(work& job, const std::string& pool, bool keeps_order) {
    const bool uses_disk = pool == "rondo-files" || pool == "rondo-static";
    time_point due = uses_disk ? disk_time() : time_.after(least_job_time, most_job_time);
    if (keeps_order) due = last_in_order_ = std::max(due, last_in_order_);
    schedule({&job, nullptr, uses_disk}, due);
  }

  /// False unless `job` was still waiting.
  bool withdraw(work& job) noexcept {
    const auto place = places_.extract(&job);
    if (place) agenda_.erase(place.mapped());
    return !place.empty();
  }

  void cancel(request& call) noexcept override {
    if (is_file_opcode(call.code)) {
      if (withdraw(static_cast<file_request&>(call))) finish(call, -ECANCELED);
    } else if (auto& waiting = static_cast<socket_request&>(call);
               waiting.target->is_waiting(waiting)) {
      if (has_crashed_ || !try_call(waiting)) waiting.result = -ECANCELED;
      finish(waiting);
    }
  }

  void forget(source& target) noexcept override {
    for (socket_request* const waiting : {target.in_, target.out_})
      if (waiting != nullptr) cancel(*waiting);
  }

  intrusive_list<request> wait(duration /*timeout*/) noexcept override {
    retry(shuffled(std::move(ready_)));
    while (next_due() <= time_.now()) {
      const pending next = agenda_.begin()->second;
      withdraw(*next.job);
      run(next);
    }
    return shuffled(std::move(finished_));
  }

  [[nodiscard]] bool has_work() const noexcept override {
    return !ready_.empty() || !finished_.empty() || next_due() <= time_.now();
  }

  [[nodiscard]] int descriptor() override { throw_not_simulated("embedding a loop"); }

  [[nodiscard]] time_point next_due() const noexcept {
    return agenda_.empty() ? time_point::max() : agenda_.begin()->first;
  }

  /// Pipes and socket pairs are real. Only this host's own calls can make them ready, so they are
  /// tried after each of its turns.
  void retry_real_descriptors() noexcept { retry(std::move(real_)); }

  /// For just before a crash: a disk call that is under way may get part of the way.
  void interrupt_disk_call() {
    const auto first =
        std::ranges::find_if(agenda_, [](auto& each) { return each.second.uses_disk; });
    if (first != agenda_.end() && time_.luck.chance(0.75)) {
      constexpr unsigned most_steps = 6;
      files_->lose_power_after(static_cast<unsigned>(time_.luck.below(most_steps)));
      execute_in_vain(first->second);
    }
  }

  /// From now on nothing succeeds, and nothing waits for the clock.
  void crash() {
    has_crashed_ = true;
    for (const auto& [due, each] : std::exchange(agenda_, {})) schedule(each, due);
  }

 private:
  static constexpr std::chrono::microseconds least_job_time{20};
  static constexpr std::chrono::microseconds most_job_time{500};

  struct pending {
    work* job;
    /// The same, if it is a file request.
    file_request* call;
    bool uses_disk;
    /// Its result is never delivered, but it must not run again.
    bool has_run = false;
  };

  [[nodiscard]] time_point disk_time() {
    return time_.after(files_->options().latency, files_->options().jitter);
  }

  void schedule(pending added, time_point due) {
    places_[added.job] = agenda_.emplace(has_crashed_ ? time_.now() : due, added);
  }

  void park(socket_request& call) noexcept {
    ip_socket_model* const socket = sockets_.find(call.target->fd.get());
    socket != nullptr ? socket->park(call, ready_) : real_.push_back(call);
  }

  void finish(request& call, int result) noexcept {
    call.result = result;
    finished_.push_back(call);
  }
  void finish(socket_request& call) noexcept {
    call.target->active(call.way) = nullptr;
    finished_.push_back(call);
  }

  void retry(intrusive_list<request> calls) noexcept {
    while (auto* const next = static_cast<socket_request*>(calls.pop_front()))
      !has_crashed_&& try_call(*next) ? finish(*next) : park(*next);
  }

  intrusive_list<request> shuffled(intrusive_list<request> calls) noexcept {
    order_.clear();
    for (request& each : calls) order_.push_back(&each);
    time_.luck.shuffle(std::span(order_));
    for (request* const each : order_) calls.push_back(*each);
    return calls;
  }

  // As on a worker, which has no loop.
  void execute(const pending& due) {
    scheduler* const own = std::exchange(thread_scheduler, nullptr);
    due.call != nullptr ? execute_on(*files_, *due.call) : due.job->execute();
    files_->end_call();
    thread_scheduler = own;
  }

  void execute_in_vain(pending& interrupted) {
    const opcode code = interrupted.call != nullptr ? interrupted.call->code : opcode::custom;
    if (code == opcode::close) return;
    execute(interrupted);
    interrupted.has_run = true;
    if (code == opcode::open && interrupted.call->result >= 0) ::close(interrupted.call->result);
  }

  void run(const pending& due) {
    if (has_crashed_ && due.call != nullptr && due.call->code != opcode::close)
      return finish(*due.call, -ECANCELED);
    if (!due.has_run) execute(due);
    if (due.call != nullptr)
      finished_.push_back(*due.call);
    else if (!thread_scheduler->mail()->post(*due.job))
      due.job->discard();
  }

  timeline& time_;
  socket_table& sockets_;
  std::shared_ptr<disk> files_;
  /// Requests on a socket where something has happened, and those on real descriptors.
  intrusive_list<request> ready_;
  intrusive_list<request> real_;
  intrusive_list<request> finished_;
  std::multimap<time_point, pending> agenda_;
  std::unordered_map<work*, std::multimap<time_point, pending>::iterator> places_;
  time_point last_in_order_;
  std::vector<request*> order_;
  bool has_crashed_ = false;
};

}  // namespace rondo::detail
