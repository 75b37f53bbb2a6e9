#pragma once

#include <cstddef>
#include <cstdint>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/any_stream.hpp>
#include <string>
#include <utility>

namespace rondo::http {

/// A connection to an HTTP proxy. A connector gives one to tell the client that its requests must
/// name their whole URL.
class proxy_stream {
 public:
  /// `authorization` is the value of Proxy-Authorization, or empty.
  proxy_stream(any_stream connected, std::string authorization) noexcept
      : next_(std::move(connected)), authorization_(std::move(authorization)) {}

  task<std::size_t> read(mutable_bytes into) { return next_.read(into); }
  task<buffer> receive() { return next_.receive(); }
  task<> write(const_bytes bytes) { return next_.write(bytes); }
  task<> shutdown() { return next_.shutdown(); }
  [[nodiscard]] std::size_t try_write(const_bytes bytes) { return next_.try_write(bytes); }
  [[nodiscard]] bool has_input() const { return next_.has_input(); }
  void notify_and_close() { next_.notify_and_close(); }

  [[nodiscard]] any_stream& next_layer() noexcept { return next_; }
  [[nodiscard]] const std::string& authorization() const noexcept { return authorization_; }

 private:
  any_stream next_;
  std::string authorization_;
};

namespace internal {

/// The target of a CONNECT.
inline std::string host_and_port(const std::string& host, std::uint16_t port) {
  return (host.find(':') == std::string::npos ? host : '[' + host + ']') + ':' +
         std::to_string(port);
}

}  // namespace internal
}  // namespace rondo::http
