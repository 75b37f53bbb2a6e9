#pragma once

#include <cstdint>
#include <optional>
#include <rondo/http/declared_length.hpp>
#include <rondo/http/response.hpp>
#include <rondo/http/status.hpp>
#include <string_view>

namespace rondo::http::internal {

/// What follows a response's head, and what the head says of it, in any version (RFC 9110 8.6).
struct response_content {
  /// `declared` is the Content-Length that the handler set. Throws if the body contradicts it.
  [[gnu::always_inline]] response_content(std::string_view method, const response& reply,
                                          std::optional<std::uint64_t> declared)
      : is_sent(!ends_with_head(method, reply.status())),
        is_described(reply.status() != 204 && (reply.status() != 304 || declared)),
        length(declared) {
    if (!reply.is_streamed()) {
      if (!declared)
        length = reply.body().size();
      else if (is_sent)
        length_meter("response", declared).require_exactly(reply.body().size());
    }
    if (reply.status() == 205) {
      is_sent = false;
      length = 0;
    }
  }

  bool is_sent;
  /// Whether the head states a length or a framing, as it does for HEAD too.
  bool is_described;
  /// Empty if it is known only at the end.
  std::optional<std::uint64_t> length;
};

}  // namespace rondo::http::internal
