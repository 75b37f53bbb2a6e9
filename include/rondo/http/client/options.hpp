#pragma once

#include <chrono>
#include <cstddef>
#include <rondo/base/clock.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/client/protocol.hpp>
#include <rondo/http/content_coding.hpp>
#include <rondo/http/h1/head_scanner.hpp>
#include <type_traits>

namespace rondo::http {

struct client_options {
  /// For a response's head, and again for its trailers.
  std::size_t max_head = default_max_head;
  /// For `read_all`. A body that is streamed has no limit.
  std::size_t max_body = default_max_body;
  /// With 0, a redirect is given as any other response is.
  std::size_t max_redirects = 10;
  /// Whether a redirect may lead from https to http.
  bool allow_insecure_redirects = false;
  /// In use at once. Further requests wait their turn. A response that is left unread stops
  /// counting.
  std::size_t max_connections = 1024;
  /// Kept for later requests, to all origins together.
  std::size_t max_idle_connections = max_connections;

  /// For a turn, and then again for the lookup, the connect and the TLS handshake together.
  delay connect_timeout = std::chrono::seconds(30);
  /// How long a server may take to make room for the next part of a request.
  delay write_timeout = std::chrono::seconds(60);
  /// From the end of the request to the end of the response's head.
  delay head_timeout = std::chrono::seconds(60);
  /// How long a read waits for more of a body.
  delay body_timeout = std::chrono::seconds(60);
  /// How long a connection is kept unused. It is under the 5 s after which many servers close one.
  delay idle_timeout = std::chrono::seconds(4);

  /// A coding to ask for and to decode, such as `http::gzip` of `<rondo/http/compress.hpp>`. A
  /// request that sets Accept-Encoding or Range itself gets its body as it was sent.
  content_coding decode{};
  /// Such as `http2::negotiated` of `<rondo/http2.hpp>`. By default only HTTP/1.1 is spoken.
  client_protocol protocol{};
};
static_assert(std::is_trivially_copyable_v<client_options>);

}  // namespace rondo::http
