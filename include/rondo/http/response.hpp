#pragma once

#include <concepts>
#include <memory>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_writer.hpp>
#include <rondo/http/callback.hpp>
#include <rondo/http/content.hpp>
#include <rondo/http/escape.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/status.hpp>
#include <rondo/http/tunnel.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace rondo::http {
namespace internal {
class session;
}

/// A coroutine that takes a `Stream&` and then its own copies of `Args`.
template <class F, class Stream, class... Args>
concept stream_function =
    std::same_as<std::invoke_result_t<std::decay_t<F>&, Stream&, std::decay_t<Args>...>, task<>>;

/// What a handler answers. The server adds Date and the framing. It honours `Connection: close`,
/// and a Content-Length, to which the body must then keep.
class [[nodiscard]] response {
 public:
  /// With no body. A status outside 200 to 599 throws `usage_error`.
  explicit response(int status = 200) { set_status(status); }

  response(int status, content body, std::string_view content_type) : body_(body) {
    set_status(status);
    headers_.add("Content-Type", content_type);
  }

  static response text(content body, int status = 200) {
    return {status, body, known_field{"Content-Type: text/plain; charset=utf-8\r\n"}};
  }
  static response html(content body, int status = 200) {
    return {status, body, known_field{"Content-Type: text/html; charset=utf-8\r\n"}};
  }
  static response json(content body, int status = 200) {
    return {status, body, known_field{"Content-Type: application/json\r\n"}};
  }

  /// With the status's reason phrase as its text.
  static response standard(int status) {
    return text(std::string(reason_phrase(status)) + '\n', status);
  }

  /// What a URL cannot hold is escaped.
  static response redirect(std::string_view location, int status = 302) {
    static constexpr internal::char_set url_chars = internal::path_chars.with("?#");
    return response(status).with("Location", internal::escape_strays(location, url_chars));
  }

  /// The body is what `producer(body_writer&, args...)` writes. It runs after the handler has
  /// returned, while the request is still valid, and not at all for HEAD. If it throws, the
  /// connection ends without the end of the body.
  template <class F, class... Args>
    requires stream_function<F, body_writer, Args...>
  static response stream(F&& producer, Args&&... args) {
    response made;
    made.producer_ = bind<body_writer>(std::forward<F>(producer), std::forward<Args>(args)...);
    return made;
  }

  /// Accepts a CONNECT, and hands the connection to `speaker(tunnel&, args...)` until that returns.
  template <class F, class... Args>
    requires stream_function<F, tunnel, Args...>
  static response connect(F&& speaker, Args&&... args) {
    response made;
    made.speaker_ = bind<tunnel>(std::forward<F>(speaker), std::forward<Args>(args)...);
    return made;
  }

  /// The same for an Upgrade to `protocol`, with 101. A client that did not offer it gets 426.
  template <class F, class... Args>
    requires stream_function<F, tunnel, Args...>
  static response upgrade(std::string_view protocol, F&& speaker, Args&&... args) {
    response made = connect(std::forward<F>(speaker), std::forward<Args>(args)...);
    made.status_ = 101;
    made.headers_.add("Upgrade", protocol);
    return made;
  }

  /// The same response with one more field; see `headers::merge`.
  response with(std::string_view name, std::string_view value) && {
    headers_.merge(name, value);
    return std::move(*this);
  }
  response with_status(int status) && {
    set_status(status);
    return std::move(*this);
  }

  [[nodiscard]] int status() const noexcept { return status_; }
  void set_status(int status) {
    if (status < 200 || status > 599) refuse(status);
    status_ = status;
  }

  [[nodiscard]] http::headers& headers() noexcept { return headers_; }
  [[nodiscard]] const http::headers& headers() const noexcept { return headers_; }
  /// Empty if the body is streamed. It is `const` so that assigning to it does not compile.
  [[nodiscard]] const std::string_view body() const noexcept { return body_.view(); }

  /// Replaces the body, whole or streamed, and drops a Content-Length that was set for the old one.
  void set_body(content body) {
    body_ = internal::stored_content(body);
    producer_.reset();
    headers_.erase("Content-Length");
  }

 private:
  friend internal::session;

  /// A line that needs no checking.
  struct known_field {
    std::string_view line;
  };

  response(int status, const content& body, known_field type) : body_(body) {
    set_status(status);
    headers_.lines_.append(type.line);
  }

  [[noreturn]] static void refuse(int status) {
    throw usage_error("rondo: " + std::to_string(status) + " is not the status of a response");
  }

  template <class Stream, class F, class... Args>
  static std::unique_ptr<internal::callback<void, Stream>> bind(F&& function, Args&&... args) {
    using bound = internal::bound_callback<void, Stream, std::decay_t<F>, std::decay_t<Args>&&...>;
    return std::make_unique<bound>(std::forward<F>(function), std::forward<Args>(args)...);
  }

  int status_ = 200;
  http::headers headers_;
  internal::stored_content body_;
  std::unique_ptr<internal::callback<void, body_writer>> producer_;
  std::unique_ptr<internal::callback<void, tunnel>> speaker_;
};

}  // namespace rondo::http
