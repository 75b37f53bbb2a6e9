#pragma once

#include <algorithm>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/http/origin_list.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/response.hpp>
#include <rondo/http/url.hpp>
#include <rondo/websocket/handshake.hpp>
#include <rondo/websocket/options.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::websocket::internal {

/// Judges the opening handshakes of one route (RFC 6455 4.2).
class acceptor {
 public:
  explicit acceptor(const options& given)
      : limits_(given), origins_(given.origins), protocols_(split_protocols(given.protocols)) {
    limits_.origins = limits_.protocols = {};
  }

  [[nodiscard]] const options& limits() const noexcept { return limits_; }

  /// Nothing if the request may become a WebSocket.
  [[nodiscard]] std::optional<http::response> refusal_for(const http::request& asked) const {
    using http::response;
    const http::headers_view fields = asked.headers();
    if (!asked.offers_upgrade("websocket"))
      return response::text("This is a WebSocket, and the request is no upgrade to one\n", 426)
          .with("Upgrade", "websocket");
    if (asked.method() != "GET")
      return response::text("A WebSocket is opened with GET\n", 405).with("Allow", "GET");
    if (fields.get("Sec-WebSocket-Version") != protocol_version)
      return response::text("Sec-WebSocket-Version must be 13\n", 426)
          .with("Upgrade", "websocket")
          .with("Sec-WebSocket-Version", protocol_version);
    const std::vector<std::string_view> keys = fields.get_all("Sec-WebSocket-Key");
    if (keys.size() != 1 || !is_key(keys.front()))
      return response::text("Missing, repeated or malformed Sec-WebSocket-Key\n", 400);
    for (const std::string_view origin : fields.get_all("Origin"))
      if (!origins_.allows(origin) && !is_same_origin(origin, asked))
        return response::text("The page's origin may not open this WebSocket\n", 403);
    return std::nullopt;
  }

  /// Empty for none. The view lasts as long as this.
  [[nodiscard]] std::string_view choose_protocol(const http::request& asked) const {
    const std::vector<std::string_view> offered = asked.headers().get_list(protocol_field);
    const auto found =
        std::find_first_of(protocols_.begin(), protocols_.end(), offered.begin(), offered.end());
    return found != protocols_.end() ? std::string_view(*found) : std::string_view();
  }

 private:
  // 16 bytes in base64.
  static bool is_key(std::string_view key) noexcept {
    return key.size() == 24 && key.ends_with("==") &&
           key.find_first_not_of(
               "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/") == 22;
  }

  // The scheme is not compared, since a proxy may have taken TLS off. A proxy may also have moved
  // the host to X-Forwarded-Host, which no page can set on a WebSocket.
  static bool is_same_origin(std::string_view origin, const http::request& asked) {
    try {
      const http::url page(origin);
      const auto is_page = [&page](std::string_view host) {
        return http::url((page.is_secure() ? "https://" : "http://") + std::string(host)) == page;
      };
      const std::vector<std::string_view> forwarded = asked.headers().get_list("X-Forwarded-Host");
      return is_page(asked.host()) || (!forwarded.empty() && is_page(forwarded.front()));
    } catch (const error&) {
      return false;
    }
  }

  options limits_;
  http::origin_list origins_;
  std::vector<std::string> protocols_;
};

}  // namespace rondo::websocket::internal
