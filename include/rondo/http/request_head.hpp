#pragma once

#include <rondo/http/headers.hpp>
#include <string_view>

namespace rondo::http {

/// What a request says ahead of its body, in any version of HTTP. It owns none of it.
struct basic_request_head {
  std::string_view method;
  std::string_view target;
  /// Not decoded. `*` for `OPTIONS *`, and empty for CONNECT.
  std::string_view path;
  std::string_view query;
  /// With the port, from the target or else from Host.
  std::string_view host;
  headers_view headers;
  int minor_version = 1;
  /// Whether Connection lists `upgrade`.
  bool upgrade = false;
  int major_version = 1;
};

}  // namespace rondo::http
