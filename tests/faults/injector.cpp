// The faults that lie at the backend's interface: when a request comes back, and when a cancel
// takes effect. kernel.cpp has those that the backends must deal with themselves.

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <rondo/core.hpp>
#include <vector>

#include "faults.hpp"
#include "support/test.hpp"

namespace faults {
namespace {

using namespace rondo::detail;

class unpunctual_driver final : public driver {
 public:
  unpunctual_driver(scheduler& owner, plan given)
      : owner_(owner), real_(owner.replace_driver(nullptr)), injector_(given) {
    active = &injector_;
  }
  ~unpunctual_driver() override { active = nullptr; }

  bool start(socket_request& call) noexcept override {
    if (!real_->start(call)) return false;
    if (!strikes(late)) return true;
    held_.push_back(call);
    return false;
  }

  void start(file_request& call) override { real_->start(call); }

  void cancel(request& call) noexcept override {
    if (with_the_kernel(call) && strikes(slow_cancel))
      cancels_.push_back(&call);
    else
      real_->cancel(call);
  }

  void forget(source& target) noexcept override { real_->forget(target); }

  intrusive_list<request> wait(rondo::duration timeout) noexcept override {
    if (has_work()) timeout = {};
    injector_.edge_is_owed = false;
    intrusive_list<request> arrived = real_->wait(timeout);
    for (request& each : arrived) std::erase(cancels_, &each);
    for (request* const loser : std::exchange(cancels_, {})) real_->cancel(*loser);
    // Those that were held come first, or an answer could overtake the send that asked for it.
    intrusive_list<request> due = std::move(held_);
    intrusive_list<request> shuffled;
    while (request* const next = arrived.pop_front()) {
      if (strikes(late))
        held_.push_back(*next);
      else if (!shuffled.empty() && strikes(reordered))
        shuffled.push_front(*next);
      else
        shuffled.push_back(*next);
    }
    due.splice_back(shuffled);
    hold_virtual_time(has_work());
    return due;
  }

  [[nodiscard]] bool has_work() const noexcept override {
    return !held_.empty() || !cancels_.empty() || injector_.edge_is_owed || real_->has_work();
  }
  [[nodiscard]] int descriptor() override { return real_->descriptor(); }

 private:
  static bool strikes(kind which) noexcept { return active != nullptr && active->strikes(which); }

  static bool with_the_kernel(request& call) noexcept {
    if (is_file_opcode(call.code)) return false;
    auto& waiting = static_cast<socket_request&>(call);
    return waiting.target->is_waiting(waiting);
  }

  // A completion is late by a turn of the loop, not by however long the next timer has to go.
  void hold_virtual_time(bool hold) noexcept {
    if (std::exchange(holds_time_, hold)) owner_.job_ended();
    if (hold) owner_.job_began();
  }

  scheduler& owner_;
  std::unique_ptr<driver> real_;
  injector injector_;
  intrusive_list<request> held_;
  std::vector<request*> cancels_;
  bool holds_time_ = false;
};

// With RONDO_FAULT_SEED, every case of a suite meets the harmless faults. Short messages stay
// whole, as they do on loopback, since many a case sends a word and reads it with one call.
[[maybe_unused]] const bool installed = [] {
  static const char* const seed = std::getenv("RONDO_FAULT_SEED");
  static std::uint64_t cases = 0;
  if (seed != nullptr)
    test::prepare_loop = [] {
      inject({.seed = std::stoull(seed) * 1000 + ++cases, .least_transfer = 512});
    };
  return true;
}();

}  // namespace

void inject(plan given) {
  scheduler& owner = scheduler::current();
  owner.replace_driver(std::make_unique<unpunctual_driver>(owner, given));
}

}  // namespace faults
