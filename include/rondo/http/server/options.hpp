#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <exception>
#include <rondo/base/clock.hpp>
#include <rondo/base/small_function.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/h1/head_scanner.hpp>
#include <rondo/http/request.hpp>
#include <rondo/net/server.hpp>
#include <type_traits>

namespace rondo::http {

/// A `small_function` that takes an `exception_ptr`, and then if it likes a `const request*`. That
/// is null for a failure that belongs to no request, such as an accept's.
class error_function {
 public:
  using plain = small_function<std::exception_ptr>;
  using with_request = small_function<std::exception_ptr, const request*>;

  error_function() noexcept = default;

  template <class F>
    requires(!std::same_as<F, error_function> && std::convertible_to<F, plain>)
  error_function(F function) noexcept : plain_(function) {}

  template <class F>
    requires(!std::same_as<F, error_function> && !std::convertible_to<F, plain> &&
             std::convertible_to<F, with_request>)
  error_function(F function) noexcept : with_request_(function) {}

  explicit operator bool() const noexcept { return plain_ || with_request_; }

  void operator()(const std::exception_ptr& failure, const request* asked = nullptr) const {
    plain_ ? plain_(failure) : with_request_(failure, asked);
  }

 private:
  plain plain_;
  with_request with_request_;
};

struct server_options {
  /// For a request's head, and again for its trailers.
  std::size_t max_head = default_max_head;
  /// For `read_all`. A body that is streamed has no limit.
  std::size_t max_body = default_max_body;
  /// At this many, the rest wait in the listener's backlog.
  std::size_t max_connections = serve_options{}.max_connections;

  /// For the first byte on a new connection, and from the first byte of a head to its last.
  delay head_timeout = std::chrono::seconds(30);
  /// How long a handler waits for more of a body.
  delay body_timeout = std::chrono::seconds(30);
  /// In bytes a second. A body fails once it is `body_timeout` behind this pace, counting only the
  /// time that the handler waited. With 0, any byte renews the timeout.
  std::size_t min_body_rate = 256;
  /// How long a client may take to make room for the next part of a response.
  delay write_timeout = std::chrono::seconds(60);
  /// Between requests.
  delay idle_timeout = std::chrono::seconds(75);
  /// How long input is discarded before a close, so that a client that is still sending can read
  /// its response.
  delay linger_timeout = std::chrono::seconds(10);

  /// Once the server drains, how long an idle connection may take to begin one more request.
  delay drain_grace = std::chrono::milliseconds(500);
  /// The same for a connection that has not yet sent its first.
  delay first_request_grace = std::chrono::seconds(2);

  /// Gets what a handler or a producer throws, but not the faults of clients. If this throws, so
  /// does `serve`. By default failures are logged.
  error_function on_error{};
  /// Must outlive the await.
  serve_stats* stats = nullptr;
  /// For all requests together: the bodies that `read_all` has gathered, until their responses have
  /// gone out, unfinished heads, and WebSocket messages in either direction. A request that would
  /// pass it gets 503.
  std::size_t max_buffered = std::size_t{256} << 20;
};
static_assert(std::is_trivially_copyable_v<server_options>);

}  // namespace rondo::http
