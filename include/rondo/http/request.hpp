#pragma once

#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/escape.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/path_pattern.hpp>
#include <rondo/http/request_body.hpp>
#include <rondo/http/request_parser.hpp>
#include <rondo/http/server_link.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/sync/event.hpp>
#include <rondo/sync/when_any.hpp>
#include <string>
#include <string_view>
#include <typeinfo>

namespace rondo::http {
namespace internal {
class session;
}

/// What a handler is asked. It, and every view that it gives, is valid until the response has been
/// produced; a task that outlives that takes copies.
class request {
 public:
  request(request&&) = delete;
  ~request() = default;

  [[nodiscard]] const std::string_view method() const noexcept { return head_.method; }
  /// As it was sent.
  [[nodiscard]] const std::string_view target() const noexcept { return head_.target; }
  /// Not decoded. `*` for `OPTIONS *`, and empty for CONNECT.
  [[nodiscard]] const std::string_view path() const noexcept { return head_.path; }
  /// What follows the `?`, not decoded; see `parse_query`.
  [[nodiscard]] const std::string_view query_string() const noexcept { return head_.query; }
  /// With the port, from the target or else from Host.
  [[nodiscard]] const std::string_view host() const noexcept { return head_.host; }
  /// 0 for HTTP/1.0, and otherwise 1.
  [[nodiscard]] int minor_version() const noexcept { return head_.minor_version; }
  [[nodiscard]] const headers_view headers() const noexcept { return head_.headers; }
  [[nodiscard]] body_reader& body() noexcept { return body_; }

  /// The first query parameter of that name, decoded.
  [[nodiscard]] std::optional<std::string> query(std::string_view name) const {
    return find_in_query(head_.query, name);
  }

  /// What `:name` or `*name` in the route stands for, decoded, so that it may hold any byte.
  [[nodiscard]] std::string param(std::string_view name) const {
    std::optional<std::string_view> found;
    internal::match_path(route_, path(), [&](std::string_view each, std::string_view value) {
      if (each == name) found = value;
    });
    if (found) return percent_decode(*found);
    throw usage_error("rondo: the route " + internal::quote(route_) + " has no parameter " +
                      internal::quote(name));
  }

  /// The pattern of the route that was chosen; empty if no router chose one.
  [[nodiscard]] const std::string_view route() const noexcept { return route_; }

  [[nodiscard]] bool offers_upgrade(std::string_view protocol) const noexcept {
    return head_.upgrade && headers().has_token("Upgrade", protocol);
  }

  /// Empty unless the connection is over TCP.
  [[nodiscard]] std::optional<socket_address> peer_address() const {
    return link_.output.sink().peer_address();
  }

  /// The connection, to ask about and not to read or write; null if it is of another type.
  template <class Stream>
  [[nodiscard]] const Stream* connection() const noexcept {
    return static_cast<const Stream*>(link_.output.sink().stream_of(typeid(Stream)));
  }

  /// Goes on once the client has closed its side, or the connection has failed. A client that only
  /// half-closed looks the same, and still gets the response. A close behind more than 64 KiB of
  /// unread input is not seen until that is read. Cancelling loses nothing.
  task<> disconnected() { return body_.waits.guard_task(await_disconnect()); }

  /// Whether the server's listener has been closed, so that long responses should end.
  [[nodiscard]] bool draining() const { return link_.draining(); }

  /// Goes on once that is so.
  task<> until_draining() const {
    return await_drain(link_.drain != nullptr ? std::optional(*link_.drain) : std::nullopt);
  }

 private:
  friend internal::session;
  friend class router;

  request(internal::server_link& link, const request_head& head) noexcept
      : link_(link), head_(head), body_(link, head) {}

  task<> await_disconnect() {
    co_await when_any(link_.input.await_end(), link_.output.await_failure());
  }

  static task<> await_drain(std::optional<drain_signal> drain) {
    const event never;
    if (!drain) co_await never;
    co_await *drain;
  }

  internal::server_link& link_;
  const request_head& head_;
  internal::request_body body_;
  std::string_view route_;
};

}  // namespace rondo::http
