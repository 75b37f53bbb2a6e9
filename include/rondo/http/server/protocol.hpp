#pragma once

#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/any_stream.hpp>
#include <string_view>

namespace rondo::http::internal {

struct service;

/// Another version of HTTP, which a server speaks beside HTTP/1.1.
class server_protocol {
 public:
  server_protocol() noexcept = default;
  server_protocol(server_protocol&&) = delete;
  virtual ~server_protocol() = default;

  /// Whether a connection that begins with `first` is its own; nothing if that takes more input.
  [[nodiscard]] virtual std::optional<bool> claims(const any_stream& peer,
                                                   std::string_view first) const = 0;

  /// Serves that connection to its end.
  virtual task<> serve(any_stream& peer, buffer first, service& shared) const = 0;
};

}  // namespace rondo::http::internal
