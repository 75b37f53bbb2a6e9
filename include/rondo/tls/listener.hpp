#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <rondo/core/task.hpp>
#include <rondo/net/listener.hpp>
#include <rondo/tls/server.hpp>
#include <rondo/tls/stream.hpp>
#include <string>
#include <utility>

namespace rondo::tls {

/// TLS on the connections of any listener, which it borrows. `accept` does not wait for the
/// handshake, so a slow client holds up nobody; `serve` makes that before it calls its handler.
template <rondo::listener Lower>
class listener {
 public:
  using stream_type = stream<typename Lower::stream_type>;

  listener(Lower& lower, server_context context)
      : lower_(&lower), view_(lowlevel::borrow(lower)), context_(std::move(context)) {}

  task<stream_type> accept() { return accept_from(view_, context_); }
  void close() { view_.close(); }
  [[nodiscard]] bool is_open() const { return view_.is_open(); }

  [[nodiscard]] Lower& next_layer() const noexcept { return *lower_; }

  // See `lowlevel::listener_view`.
  [[nodiscard]] static listener borrow(std::same_as<listener> auto& self) { return self; }
  [[nodiscard]] std::string name() const { return view_.name(); }
  [[nodiscard]] auto closed() { return view_.closed(); }
  void keep_backlog(std::size_t count) noexcept { view_.keep_backlog(count); }

  [[nodiscard]] std::optional<stream_type> take_backlog() {
    auto left = view_.take_backlog();
    if (!left) return std::nullopt;
    return tls::accept_lazily(std::move(*left), context_);
  }

 private:
  using view = lowlevel::borrowed_listener<Lower>;

  static task<stream_type> accept_from(view lower, server_context context) {
    auto peer = co_await lower.accept();
    co_return tls::accept_lazily(std::move(peer), context);
  }

  Lower* lower_;
  view view_;
  server_context context_;
};

}  // namespace rondo::tls
