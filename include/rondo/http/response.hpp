#pragma once

#include <concepts>
#include <memory>
#include <rondo/base/error.hpp>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_sink.hpp>
#include <rondo/http/body_writer.hpp>
#include <rondo/http/content.hpp>
#include <rondo/http/escape.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/status.hpp>
#include <rondo/http/tunnel.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/sync/finally.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace rondo::http {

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

  static response text(content body, int status = 200) { return {status, body, &text_type}; }
  static response html(content body, int status = 200) { return {status, body, &html_type}; }
  static response json(content body, int status = 200) { return {status, body, &json_type}; }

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

  /// Accepts a CONNECT, and hands the connection to `function(tunnel&, args...)` until that
  /// returns.
  template <class F, class... Args>
    requires stream_function<F, tunnel, Args...>
  static response connect(F&& function, Args&&... args) {
    response made;
    made.tunnel_handler_ = bind<tunnel>(std::forward<F>(function), std::forward<Args>(args)...);
    return made;
  }

  /// The same for an Upgrade to `protocol`, with 101. A client that did not offer it gets 426.
  template <class F, class... Args>
    requires stream_function<F, tunnel, Args...>
  static response upgrade(std::string_view protocol, F&& function, Args&&... args) {
    response made = connect(std::forward<F>(function), std::forward<Args>(args)...);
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
    has_produced_ = false;
    headers_.erase("Content-Length");
  }

  [[nodiscard]] bool is_streamed() const noexcept { return producer_ != nullptr; }

  /// Sends the body, whole or streamed, to `sink`, and ends it. A producer can run only once.
  task<> write_body(body_sink& sink) {
    wait_scope waits;
    body_writer writer(sink, waits);
    // Tasks that the producer spawned may still be waiting on the writer.
    co_await finally(produce(writer), waits.join());
  }

  /// Gives the body, whole or streamed, as a test wants it.
  task<std::string> read_body() {
    string_sink sink;
    co_await write_body(sink);
    co_return std::move(sink.text);
  }

  /// Whether it is an `upgrade` or a `connect`.
  [[nodiscard]] bool has_tunnel() const noexcept { return tunnel_handler_ != nullptr; }

  /// Runs that response's function, once.
  task<> run_tunnel(tunnel& stream) {
    const auto function = std::move(tunnel_handler_);
    if (!function) throw usage_error("rondo: this response has no tunnel to run");
    co_await finally((*function)(stream), stream.waits_.join());
  }

 private:
  template <class Stream>
  using stream_callable = lowlevel::callable<task<>, Stream&>;

  struct string_sink final : body_sink {
    void append(std::string_view content) override { text.append(content); }

    std::string text;
  };

  task<> produce(body_writer& writer) {
    if (std::exchange(has_produced_, is_streamed()))
      throw usage_error("rondo: a streamed body was written twice");
    if (producer_)
      co_await (*producer_)(writer);
    else
      co_await writer.write(body());
    co_await writer.shutdown();
  }

  static constexpr std::string_view text_type = "Content-Type: text/plain; charset=utf-8\r\n";
  static constexpr std::string_view html_type = "Content-Type: text/html; charset=utf-8\r\n";
  static constexpr std::string_view json_type = "Content-Type: application/json\r\n";

  response(int status, const content& body, const std::string_view* type_line) : body_(body) {
    set_status(status);
    headers_.static_line_ = type_line;
  }

  [[noreturn]] static void refuse(int status) {
    throw usage_error("rondo: " + std::to_string(status) + " is not the status of a response");
  }

  template <class Stream, class F, class... Args>
  static typename stream_callable<Stream>::pointer bind(F&& function, Args&&... args) {
    return stream_callable<Stream>::make(
        [function = std::forward<F>(function), ... own = std::forward<Args>(args)](
            Stream& stream) mutable { return async_invoke(function, stream, std::move(own)...); });
  }

  int status_ = 200;
  bool has_produced_ = false;
  http::headers headers_;
  internal::stored_content body_;
  stream_callable<body_writer>::pointer producer_;
  stream_callable<tunnel>::pointer tunnel_handler_;
};

}  // namespace rondo::http
