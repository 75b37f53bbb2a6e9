#pragma once

#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/io/io_state.hpp>
#include <string>

namespace rondo {
namespace detail {

class [[nodiscard]] drain_wait final : public operation {
 public:
  drain_wait(io_state& listening, bool ref) noexcept : listener_(&listening), ref_(ref) {}

  [[nodiscard]] std::string describe() const override {
    return "wait for the drain of " + listener_->name();
  }

 private:
  bool start() override {
    if (!listener_->is_open()) return true;
    listener_->close_watchers.push_back(*this);
    keep_alive(ref_);
    return false;
  }

  ref_ptr<io_state> listener_;
  bool ref_;
};

}  // namespace detail

/// Tells a connection's handler that its server's listener has been closed, so that it should
/// finish what it is doing and return. Awaiting it waits for that, and keeps nothing alive.
class drain_signal {
 public:
  explicit drain_signal(detail::io_state& listening) noexcept : listener_(&listening) {}

  [[nodiscard]] bool requested() const { return !detail::claimed(listener_).is_open(); }

 private:
  friend detail::drain_wait operation_for(const drain_signal& self) {
    return {detail::claimed(self.listener_), false};
  }

  detail::ref_ptr<detail::io_state> listener_;
};

}  // namespace rondo
