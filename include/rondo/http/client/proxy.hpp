#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/client/client.hpp>
#include <rondo/http/client/no_proxy.hpp>
#include <rondo/http/client/proxy_stream.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/escape.hpp>
#include <rondo/http/url.hpp>
#include <rondo/net/connector.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http {

/// Proxies are given as `[http://][user:password@]host[:port]`; empty means none.
struct proxy_settings {
  /// The variables `http_proxy`, `https_proxy` and `no_proxy`, and the last two also in capitals.
  /// `HTTP_PROXY` is left out, since under CGI a client's Proxy header sets it.
  [[nodiscard]] static proxy_settings from_environment() {
    const auto first_of = [](std::initializer_list<const char*> names) {
      for (const char* const name : names)
        if (const char* const value = std::getenv(name); value != nullptr && *value != '\0')
          return value;
      return "";
    };
    return {first_of({"http_proxy"}), first_of({"https_proxy", "HTTPS_PROXY"}),
            first_of({"no_proxy", "NO_PROXY"})};
  }

  /// For http URLs, and for https ones.
  std::string http{};
  std::string https{};
  /// What is reached directly: domains with all under them, addresses, networks such as
  /// `10.0.0.0/8`, each with an optional `:port`, or `*`.
  std::string no_proxy{};
};

namespace internal {

/// One HTTP proxy.
class proxy {
 public:
  static std::optional<proxy> parse(std::string_view text, const connector& lower) {
    text = trim(without_line_end(text));
    if (text.empty()) return std::nullopt;
    const std::size_t scheme_end = text.find("://");
    const std::string scheme(scheme_end == npos ? "http://" : text.substr(0, scheme_end + 3));
    if (scheme_end != npos) text.remove_prefix(scheme.size());
    std::string authorization;
    if (const std::size_t at = text.rfind('@'); at != npos) {
      const std::string_view user = text.substr(0, at);
      authorization =
          "Basic " + base64_encode(percent_decode(user) + (user.find(':') == npos ? ":" : ""));
      text.remove_prefix(at + 1);
    }
    const url address(scheme + std::string(text));
    if (address.is_secure() && !lower.has_tls())
      throw error(make_error_code(std::errc::protocol_not_supported),
                  "reach the proxy " + address.origin() + " without tls::connector");
    return proxy({address.host(), address.port(), address.is_secure()}, std::move(authorization),
                 lower);
  }

  /// A secure origin gets a tunnel. The others' requests go to the proxy itself.
  template <class = void>
  task<any_stream> connect(const origin& to) const {
    if (!to.is_secure) co_return co_await connect_to_proxy();
    const std::string target = host_and_port(to.host, to.port);
    const connector to_proxy([this](const origin& /*to*/) { return connect_to_proxy(); });
    const client once({.max_redirects = 0, .max_idle_connections = 0}, to_proxy);
    task<client_response> asking =
        once.send(client_request("CONNECT", "http://" + target).with("Host", target));
    client_response answer = co_await asking;
    if (!answer.ok())
      throw error(errc::proxy_refused, "connect to " + target + " through " +
                                           host_and_port(address_.host, address_.port) +
                                           ", which answered " + std::to_string(answer.status()) +
                                           ' ' + quote(answer.reason()));
    co_return answer.take_tunnel();
  }

 private:
  proxy(origin address, std::string authorization, connector lower) noexcept
      : address_(std::move(address)),
        authorization_(std::move(authorization)),
        lower_(std::move(lower)) {}

  template <class = void>
  task<any_stream> connect_to_proxy() const {
    task<any_stream> dialling = lower_(address_);
    any_stream connected = co_await dialling;
    co_return any_stream(proxy_stream(std::move(connected), authorization_));
  }

  origin address_;
  std::string authorization_;
  connector lower_;
};

}  // namespace internal

/// Connects through HTTP proxies, which it reaches with `lower`. A malformed proxy throws `error`
/// here. One that refuses a tunnel fails the request with `errc::proxy_refused`.
template <class = void>
[[nodiscard]] connector proxy_connector(const proxy_settings& settings,
                                        connector lower = tcp_connector()) {
  return [for_http = internal::proxy::parse(settings.http, lower),
          for_https = internal::proxy::parse(settings.https, lower), direct = settings.no_proxy,
          lower](const origin& to) {
    const std::optional<internal::proxy>& chosen = to.is_secure ? for_https : for_http;
    if (chosen && !internal::bypasses_proxy(to, direct)) return chosen->connect(to);
    // Any TLS with the origin is put on from above.
    return lower({to.host, to.port, to.is_secure && !lower.has_tls()});
  };
}

}  // namespace rondo::http
