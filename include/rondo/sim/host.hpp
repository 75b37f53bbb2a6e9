#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <rondo/sim/system.hpp>
#include <rondo/time/sleep.hpp>
#include <string>
#include <utility>

namespace rondo::sim {

class world;

/// A machine in a `world`, with its program and its disk. Awaiting it goes on once the program has
/// ended by itself, through any restarts, and rethrows what the program threw.
class host {
  class exit_wait;

 public:
  host(host&&) = delete;
  ~host() = default;

  /// What `resolve` and `connect` know it by.
  [[nodiscard]] const std::string& name() const noexcept { return machine_.name; }
  [[nodiscard]] socket_address address(std::uint16_t port = 0) const noexcept {
    return detail::address_of_machine(machine_, port);
  }

  /// False after a crash, and once its program has ended.
  [[nodiscard]] bool is_running() const noexcept { return process_ != nullptr; }

  /// Cuts its power. Its tasks are unwound, but nothing that they do reaches its peers or its disk.
  /// It answers no packet until it is restarted.
  void crash() {
    if (!machine_.is_up) return;
    system_.time.note(name(), "crashes");
    if (process_) {
      const detail::hosted_loop::scope inside(*process_, system_.current);
      process_->io().interrupt_disk_call();
    }
    disk_ = disk_->crash();
    power_off();
    system_.retry_traffic();
  }

  /// Runs its program again, with new copies of the arguments. It must not be running.
  void restart() {
    if (system_.is_ending) return;
    if (process_) throw usage_error("rondo: the host " + name() + " is running; crash it first");
    system_.time.note(name(), "starts");
    machine_.is_up = true;
    has_ended_ = false;
    failure_ = nullptr;
    process_ = std::make_unique<detail::hosted_loop>(
        system_.time, system_.sockets, detail::boot{&machine_, machine_.crashes}, disk_, program_);
    system_.retry_traffic();
  }

  /// Both, with `downtime` in between. If it is cancelled, the host stays down.
  task<> crash_and_restart(delay downtime = std::chrono::seconds(1)) {
    crash();
    co_await sleep(downtime);
    if (!is_running()) restart();
  }

  void set_disk(disk_options changed) {
    if (changed.latency < duration() || changed.jitter < duration())
      throw usage_error("rondo: a disk's latency and jitter cannot be negative");
    disk_options_ = changed;
  }

  /// Puts a file on its disk for good, with the folders above it. Done right after `world::start`,
  /// the file is there when the program begins.
  void put_file(const std::string& path, const_bytes bytes) { disk_->put(path, bytes.view()); }

 private:
  friend world;
  friend class runner;

  host(detail::simulated_system& system, std::string name, detail::hosted_loop::program program,
       const disk_options& usual)
      : system_(system),
        machine_(system.net.add(std::move(name))),
        program_(std::move(program)),
        disk_(std::make_shared<detail::disk>(system.time, system.scratch, machine_.name,
                                             disk_options_)) {
    set_disk(usual);
  }

  friend exit_wait operation_for(host& self);

  /// Runs one iteration of its loop. Gives what its program threw, if nobody is awaiting that.
  std::exception_ptr turn() {
    detail::hosted_loop& running = *process_;
    const detail::hosted_loop::scope inside(running, system_.current);
    const bool has_exited = running.turn();
    if (self_crashed_) {
      unwind(std::move(self_crashed_));
      return nullptr;
    }
    if (const std::exception_ptr thrown = running.take_failure(); thrown && !has_ended_) {
      if (waiters_.empty()) return thrown;
      end(thrown);
    }
    if (!has_exited) return nullptr;
    unwind(std::move(process_));
    if (!has_ended_) end(nullptr);
    return nullptr;
  }

  void end(const std::exception_ptr& thrown) {
    system_.time.note(name(), thrown ? "fails" : "ends");
    has_ended_ = true;
    failure_ = thrown;
    for (detail::operation& each : waiters_) each.set_exception(thrown);
    finish_all(waiters_);
  }

  void power_off() {
    machine_.is_up = false;
    ++machine_.crashes;
    machine_.bound.clear();
    if (!process_) return;
    process_->io().crash();
    // A program that crashes its own host is unwound once its turn is over.
    if (process_->is_in_turn())
      self_crashed_ = std::move(process_);
    else
      unwind(std::move(process_));
  }

  void unwind(std::unique_ptr<detail::hosted_loop> ended) noexcept {
    const detail::hosted_loop::scope inside(*ended, system_.current);
    ended->destroy();
  }

  detail::simulated_system& system_;
  detail::machine& machine_;
  detail::hosted_loop::program program_;
  disk_options disk_options_;
  std::shared_ptr<detail::disk> disk_;
  std::unique_ptr<detail::hosted_loop> process_;
  std::unique_ptr<detail::hosted_loop> self_crashed_;
  detail::wait_queue<> waiters_;
  std::exception_ptr failure_;
  bool has_ended_ = false;
};

class [[nodiscard]] host::exit_wait final : public detail::operation {
 public:
  explicit exit_wait(host& awaited) noexcept : host_(awaited) {}

  [[nodiscard]] std::string describe() const override {
    return "wait for the end of host " + host_.name();
  }

 private:
  bool start() override {
    set_exception(host_.failure_);
    if (!host_.has_ended_) host_.waiters_.push_back(*this);
    keep_alive(true);
    return host_.has_ended_;
  }

  host& host_;
};

inline host::exit_wait operation_for(host& self) { return host::exit_wait(self); }

}  // namespace rondo::sim
