#pragma once

#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/connection_info.hpp>
#include <rondo/http/cookie.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/escape.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/hook_list.hpp>
#include <rondo/http/path_pattern.hpp>
#include <rondo/http/request_head.hpp>
#include <rondo/http/request_values.hpp>
#include <rondo/http/target.hpp>
#include <rondo/net/socket_address.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace rondo::http {

class response;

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
      : request(std::make_unique<owned_parts>(method, target, std::move(fields), std::move(body)),
                nullptr) {}

  request(request&&) = delete;
  ~request() = default;

  [[nodiscard]] const std::string_view method() const noexcept { return head_.method; }
  /// As it was sent.
  [[nodiscard]] const std::string_view target() const noexcept { return head_.target; }
  /// Not decoded. `*` for `OPTIONS *`, and empty for CONNECT. While a mounted handler runs, it is
  /// what follows the prefix.
  [[nodiscard]] const std::string_view path() const noexcept { return path_from(mount_end_); }
  /// The same, with any prefix.
  [[nodiscard]] const std::string_view full_path() const noexcept { return head_.path; }
  /// What follows the `?`, not decoded; see `parse_query`.
  [[nodiscard]] const std::string_view query_string() const noexcept { return head_.query; }
  /// With the port, from the target or else from Host.
  [[nodiscard]] const std::string_view host() const noexcept { return head_.host; }
  /// 1 or 2.
  [[nodiscard]] int major_version() const noexcept { return head_.major_version; }
  /// 0 for HTTP/1.0, and otherwise 1.
  [[nodiscard]] int minor_version() const noexcept { return head_.minor_version; }
  [[nodiscard]] const headers_view headers() const noexcept { return head_.headers; }
  [[nodiscard]] body_reader& body() noexcept { return body_; }

  /// The first query parameter of that name, decoded.
  [[nodiscard]] std::optional<std::string> query(std::string_view name) const {
    return find_in_query(head_.query, name);
  }

  /// The first cookie of that name, decoded.
  [[nodiscard]] std::optional<std::string> cookie(std::string_view name) const {
    return internal::find_cookie(headers(), name);
  }

  /// What `:name` or `*name` in the route, or in the prefix of a mount, stands for. It is decoded,
  /// so it may hold any byte.
  [[nodiscard]] std::string param(std::string_view name) const {
    auto found = internal::find_parameter(route_, path_from(route_start_), name);
    if (!found) found = mount_parameter(name);
    return percent_decode(*found);
  }

  /// Keeps a value for later middleware, the handler, its producer and its tunnel. It hides an
  /// earlier one of the same type.
  template <std::move_constructible T>
  T& set(T value) {
    return values_.add(std::move(value));
  }

  /// The value of that type; null if none was set.
  template <class T>
  [[nodiscard]] T* get() const noexcept {
    return values_.find<std::remove_const_t<T>>([](const T&) { return true; });
  }

  [[nodiscard]] bool has_values() const noexcept { return !values_.empty(); }

  /// Has the server call `function(response&)` just before it sends the response, even one that it
  /// made itself for an exception. The function that was added last is called first.
  template <std::invocable<response&> F>
  void on_response(F function) {
    response_hooks_.add(std::move(function));
  }

  /// For a server: calls those functions.
  void run_response_hooks(response& reply) const noexcept { response_hooks_.run(reply, *this); }

  /// Passes a failure that was caught to the server's `on_error`, or its log.
  void report(const std::exception_ptr& failure) const noexcept {
    connection_.report(failure, this);
  }

  /// Sends a response from 102 to 199 ahead of the final one, such as 103 Early Hints. It is
  /// dropped if the client speaks HTTP/1.0 or is behind in reading, or the final one has begun.
  void send_interim(int status, headers_view fields = {}) {
    if (status < 102 || status > 199)
      throw usage_error("rondo: " + std::to_string(status) + " is not an interim status to send");
    connection_.send_interim(status, fields);
  }

  /// The server's `max_buffered`, for code that gathers input itself; null with no server.
  [[nodiscard]] memory_budget* budget() const noexcept { return connection_.budget(); }

  /// The pattern of the route that was chosen; empty if no router chose one.
  [[nodiscard]] const std::string_view route() const noexcept { return route_; }

  /// For a router. `pattern` must fit the path, and outlive the request.
  void set_route(std::string_view pattern) noexcept {
    route_ = pattern;
    route_start_ = mount_end_;
  }

  /// For a router. While it lasts, the path is what follows `prefix`, a pattern that must fit the
  /// path's first segments and outlive the request.
  class mount_scope {
   public:
    mount_scope(request& asked, std::string_view prefix) : asked_(asked), outer_(asked.mount_end_) {
      std::string_view rest = asked.full_path().substr(outer_);
      if (prefix.find(':') != internal::npos) asked.set(mount_point{prefix, rest});
      for (const char each : prefix)
        if (each == '/' && internal::skip(rest, "/")) internal::take_segment(rest);
      asked.mount_end_ = asked.full_path().size() - rest.size();
      asked.set_route({});
    }
    mount_scope(mount_scope&&) = delete;
    ~mount_scope() { asked_.mount_end_ = outer_; }

   private:
    request& asked_;
    std::size_t outer_;
  };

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
  friend class saved_request;

  /// A prefix with parameters, and where in the path it was matched.
  struct mount_point {
    mount_point(std::string_view prefix, std::string_view rest) noexcept
        : pattern(prefix), size_of_rest(rest.size()) {}

    std::string_view pattern;
    std::size_t size_of_rest;
  };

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

  request(std::unique_ptr<owned_parts> parts, connection_info* connection) noexcept
      : owned_(std::move(parts)),
        head_(owned_->head),
        body_(owned_->body),
        connection_(connection != nullptr ? *connection : owned_->connection) {}

  [[nodiscard]] std::string_view path_from(std::size_t start) const noexcept {
    if (start == 0) return head_.path;
    return start < head_.path.size() ? head_.path.substr(start) : "/";
  }

  [[gnu::noinline]] std::string_view mount_parameter(std::string_view name) const {
    std::optional<std::string_view> found;
    values_.find<mount_point>([&](const mount_point& mount) {
      const std::string_view rest = head_.path.substr(head_.path.size() - mount.size_of_rest);
      found = internal::find_parameter(mount.pattern, rest, name);
      return found.has_value();
    });
    if (found) return *found;
    throw usage_error("rondo: the route " + internal::quote(route_) + " has no parameter " +
                      internal::quote(name));
  }

  static task<> await_drain(drain_signal drain) { co_await drain; }

  std::unique_ptr<owned_parts> owned_;
  const basic_request_head& head_;
  body_reader& body_;
  connection_info& connection_;
  std::string_view route_;
  /// Offsets in the full path: where the route was matched from, and where `path` begins.
  std::size_t route_start_ = 0;
  std::size_t mount_end_ = 0;
  internal::request_values values_;
  internal::hook_list<response&> response_hooks_;
};

}  // namespace rondo::http
