#pragma once

#include <memory>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/connection_info.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/escape.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/path_pattern.hpp>
#include <rondo/http/request_head.hpp>
#include <rondo/http/target.hpp>
#include <rondo/net/socket_address.hpp>
#include <string>
#include <string_view>

namespace rondo::http {

/// What a handler is asked. It, and every view that it gives, is valid until the response has been
/// produced; a task that outlives that takes copies.
class request {
 public:
  /// For a server. It borrows all three.
  request(const basic_request_head& head, body_reader& body, connection_info& connection) noexcept
      : head_(head), body_(body), connection_(connection) {}

  /// For a test: one that has no connection. A malformed target throws `error`.
  request(std::string_view method, std::string_view target, http::headers fields = {},
          std::string body = {})
      : owned_(std::make_unique<owned_parts>(method, target, std::move(fields), std::move(body))),
        head_(owned_->head),
        body_(owned_->body),
        connection_(owned_->connection) {}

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
    if (const auto found = internal::find_parameter(route_, path(), name))
      return percent_decode(*found);
    throw usage_error("rondo: the route " + internal::quote(route_) + " has no parameter " +
                      internal::quote(name));
  }

  /// The pattern of the route that was chosen; empty if no router chose one.
  [[nodiscard]] const std::string_view route() const noexcept { return route_; }

  /// For a router. `pattern` must fit the path, and outlive the request.
  void set_route(std::string_view pattern) noexcept { route_ = pattern; }

  [[nodiscard]] bool offers_upgrade(std::string_view protocol) const noexcept {
    return head_.upgrade && headers().has_token("Upgrade", protocol);
  }

  /// Empty unless the connection is over TCP.
  [[nodiscard]] std::optional<socket_address> peer_address() const {
    return connection_.peer_address();
  }

  /// The connection, to ask about and not to read or write; null if it is of another type.
  template <rondo::stream Stream>
  [[nodiscard]] const Stream* connection() const noexcept {
    return connection_.stream() != nullptr ? connection_.stream()->target<Stream>() : nullptr;
  }

  /// Goes on once the client has closed its side, or the connection has failed. A client that only
  /// half-closed looks the same, and still gets the response. A close behind more than 64 KiB of
  /// unread input is not seen until that is read. Cancelling loses nothing.
  task<> disconnected() { return connection_.disconnected(); }

  /// Whether the server's listener has been closed, so that long responses should end.
  [[nodiscard]] bool draining() const {
    return connection_.drain() != nullptr && connection_.drain()->requested();
  }

  /// Goes on once that is so.
  task<> until_draining() const {
    return connection_.drain() != nullptr ? await_drain(*connection_.drain())
                                          : connection_info::wait_forever();
  }

 private:
  struct owned_parts {
    owned_parts(std::string_view given_method, std::string_view given_target,
                http::headers given_fields, std::string content)
        : method(given_method),
          target(given_target),
          fields(std::move(given_fields)),
          body(std::move(content)) {
      internal::target_parts parts;
      if (!internal::is_token(method) || !internal::split_target(method, target, parts))
        throw error(errc::bad_target, "make the request " + internal::quote(method + ' ' + target));
      head = {.method = method,
              .target = target,
              .path = parts.path,
              .query = parts.query,
              .host = parts.authority.empty() ? fields.get("Host").value_or("") : parts.authority,
              .headers = fields,
              .upgrade = fields.has_token("Connection", "upgrade")};
    }

    std::string method;
    std::string target;
    http::headers fields;
    basic_request_head head;
    memory_body body;
    connection_info connection;
  };

  static task<> await_drain(drain_signal drain) { co_await drain; }

  std::unique_ptr<owned_parts> owned_;
  const basic_request_head& head_;
  body_reader& body_;
  connection_info& connection_;
  std::string_view route_;
};

}  // namespace rondo::http
