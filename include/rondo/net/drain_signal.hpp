#pragma once

#include <rondo/base/access.hpp>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/scheduler.hpp>
#include <string>
#include <utility>

namespace rondo {
namespace detail {

/// A server, as its `drain_signal`s see it.
class drain_source {
 public:
  [[nodiscard]] virtual bool is_listening() const = 0;
  [[nodiscard]] virtual std::string listener_name() const = 0;

 protected:
  ~drain_source() = default;
};

/// A link to a server, for what may outlive it.
struct server_link final : ref_counted, loop_bound {
  [[nodiscard]] bool is_draining() const { return server == nullptr || !server->is_listening(); }

  /// Null once the server has ended.
  drain_source* server = nullptr;
  wait_queue<> drain_waiters;
};

class [[nodiscard]] drain_wait final : public operation {
 public:
  explicit drain_wait(server_link& link) noexcept : link_(&link) {}

  [[nodiscard]] std::string describe() const override {
    return "wait for the drain of " +
           (link_->server != nullptr ? link_->server->listener_name() : "a server");
  }

 private:
  bool start() override {
    if (link_->is_draining()) return true;
    link_->drain_waiters.push_back(*this);
    return false;
  }

  ref_ptr<server_link> link_;
};

}  // namespace detail

/// Tells a connection's handler that its server's listener has been closed, or the server has
/// ended, so that it should finish what it is doing and return. Awaiting it waits for that, and
/// keeps nothing alive.
class drain_signal {
 public:
  [[nodiscard]] bool requested() const { return detail::claimed(link_).is_draining(); }

 private:
  friend detail::access;

  explicit drain_signal(detail::ref_ptr<detail::server_link> link) noexcept
      : link_(std::move(link)) {}

  friend detail::drain_wait operation_for(const drain_signal& self) {
    return detail::drain_wait(detail::claimed(self.link_));
  }

  detail::ref_ptr<detail::server_link> link_;
};

}  // namespace rondo
