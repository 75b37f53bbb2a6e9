#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/content.hpp>
#include <rondo/http/declared_length.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/url.hpp>
#include <rondo/io/stream.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo::http {
namespace internal {
/// The outcome of one read of a request's source.
struct upload_piece {
  upload_piece() noexcept = default;

  /// Empty at the end, which is when there are trailers.
  buffer bytes;
  headers trailers;
  std::exception_ptr failure;
};

}  // namespace internal

/// What a client sends. The client adds the framing, and Host unless that is set.
class [[nodiscard]] client_request {
 public:
  /// A method that is no token throws `error` (`errc::bad_request_line`).
  client_request(std::string_view method, http::url address)
      : method_(method), url_(std::move(address)) {
    if (!internal::is_token(method))
      throw error(errc::bad_request_line, "use the method " + internal::quote(method));
  }

  /// The same request with one more field; see `headers::merge`.
  client_request with(std::string_view name, std::string_view value) && {
    headers_.merge(name, value);
    return std::move(*this);
  }

  /// The same for a field such as an API key which, like Authorization and Cookie, must not follow
  /// a redirect to another origin.
  client_request with_secret(std::string_view name, std::string_view value) && {
    secrets_.emplace_back(name);
    return std::move(*this).with(name, value);
  }

  /// Asks to switch to `protocol`. If the status is 101, see `client_response::take_tunnel`.
  client_request with_upgrade(std::string_view protocol) && {
    return std::move(*this).with("Connection", "Upgrade").with("Upgrade", protocol);
  }

  /// Calls `function(status, fields)` for each interim response, such as 103 Early Hints.
  client_request on_interim(std::function<void(int, headers_view)> function) && {
    on_interim_ = std::move(function);
    return std::move(*this);
  }

  client_request with_body(content body) && {
    body_ = internal::stored_content(body);
    source_ = nullptr;
    return std::move(*this);
  }

  /// The body is all that `source` gives, chunked unless Content-Length is set, and then its
  /// `trailers()` if it has such. A read begins only while the response or its body is awaited, and
  /// is cancelled only when the upload is given up. `source` must outlive the response; to leave
  /// one before its body has ended, await its `close` first.
  template <readable_stream Source>
  client_request with_stream(Source& source) && {
    body_ = {};
    source_ = [&source] { return next_of(source); };
    return std::move(*this);
  }

  /// The same with a source of its own, which lasts until its last read has ended.
  template <readable_stream Source>
    requires std::is_object_v<Source>
  client_request with_stream(Source&& source) && {
    body_ = {};
    source_ = [owned = std::make_shared<Source>(std::forward<Source>(source))] {
      return next_of(*owned);
    };
    return std::move(*this);
  }

  [[nodiscard]] const std::string& method() const noexcept { return method_; }
  [[nodiscard]] const http::url& url() const noexcept { return url_; }
  [[nodiscard]] http::headers& headers() noexcept { return headers_; }
  [[nodiscard]] const http::headers& headers() const noexcept { return headers_; }

  /// Whether sending it twice does no harm (RFC 9110 9.2.2), and is possible.
  [[nodiscard]] bool is_repeatable() const noexcept {
    constexpr std::array idempotent{"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"};
    return !source_ && std::ranges::find(idempotent, method_) != idempotent.end();
  }

  // The rest is for a version of HTTP.

  /// The body, if it is not streamed.
  [[nodiscard]] std::string_view body() const noexcept { return body_.view(); }
  /// Each call of it reads the next piece of a streamed body. It is empty for any other.
  [[nodiscard]] const std::function<task<internal::upload_piece>()>& source() const noexcept {
    return source_;
  }
  void notify_interim(int status, headers_view fields) const {
    if (on_interim_) on_interim_(status, fields);
  }

  /// The length to state for the body; nothing if it is not known. Throws if the fields contradict
  /// it.
  [[nodiscard]] std::optional<std::uint64_t> length() const {
    const std::optional<std::uint64_t> declared = internal::declared_length(headers_);
    if (source_) return declared;
    internal::length_meter("request", declared).require_exactly(body().size());
    return body().size();
  }
  /// Whether a length of 0 is worth stating.
  [[nodiscard]] bool expects_body() const noexcept {
    return method_ == "POST" || method_ == "PUT" || method_ == "PATCH";
  }

 private:
  friend class client;

  template <readable_stream Source>
  static task<internal::upload_piece> next_of(Source& source) {
    internal::upload_piece piece;
    piece.bytes = co_await rondo::receive(source);
    if constexpr (requires { headers_view(source.trailers()); })
      if (piece.bytes.empty()) piece.trailers = http::headers(source.trailers());
    co_return piece;
  }

  // RFC 9110 15.4.
  [[nodiscard]] bool becomes_get(int status) const noexcept {
    return status == 303 ? method_ != "HEAD" : status <= 302 && method_ == "POST";
  }

  [[nodiscard]] bool can_follow(int status) const noexcept {
    const bool moves = (status >= 301 && status <= 303) || status == 307 || status == 308;
    return moves && (!source_ || becomes_get(status));
  }

  void follow(int status, http::url next) {
    if (becomes_get(status)) {
      method_ = "GET";
      body_ = {};
      source_ = nullptr;
      for (const char* name : {"Content-Length", "Content-Type", "Content-Encoding",
                               "Content-Language", "Content-Location", "Expect"})
        headers_.erase(name);
    }
    if (next.origin() != url_.origin()) {
      for (const char* name : {"Authorization", "Proxy-Authorization", "Cookie", "Host"})
        headers_.erase(name);
      for (const std::string& name : secrets_) headers_.erase(name);
    }
    url_ = std::move(next);
  }

  std::string method_;
  http::url url_;
  http::headers headers_;
  std::vector<std::string> secrets_;
  internal::stored_content body_;
  std::function<task<internal::upload_piece>()> source_;
  std::function<void(int, headers_view)> on_interim_;
};

namespace internal {

/// The Host that was set, or else the URL's.
inline std::string request_host(const client_request& asked) {
  const auto hosts = asked.headers().get_all("Host");
  std::string host = hosts.empty() ? asked.url().authority() : std::string(hosts.front());
  if (hosts.size() > 1 || !parse_authority(host))
    throw error(errc::bad_host, "send " + quote(host));
  return host;
}

}  // namespace internal

}  // namespace rondo::http
