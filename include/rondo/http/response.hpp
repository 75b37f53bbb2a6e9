#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <rondo/base/error.hpp>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/task.hpp>
#include <rondo/core/task_context.hpp>
#include <rondo/http/body_pipe.hpp>
#include <rondo/http/body_sink.hpp>
#include <rondo/http/body_writer.hpp>
#include <rondo/http/content.hpp>
#include <rondo/http/cookie.hpp>
#include <rondo/http/escape.hpp>
#include <rondo/http/handover.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/hook_list.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/status.hpp>
#include <rondo/http/tunnel.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/sync/event.hpp>
#include <rondo/sync/finally.hpp>
#include <rondo/sync/when_all.hpp>
#include <rondo/sync/when_any.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>

namespace rondo::http {

/// A coroutine that takes a `Stream&` and then its own copies of `Args`.
template <class F, class Stream, class... Args>
concept stream_function =
    std::is_invocable_v<std::decay_t<F>&, Stream&, std::decay_t<Args>...> &&
    std::same_as<std::invoke_result_t<std::decay_t<F>&, Stream&, std::decay_t<Args>...>, task<>>;

template <class F, class... Args>
concept transform_function =
    std::is_invocable_v<std::decay_t<F>&, body_reader&, body_writer&, std::decay_t<Args>...> &&
    std::same_as<
        std::invoke_result_t<std::decay_t<F>&, body_reader&, body_writer&, std::decay_t<Args>...>,
        task<>>;

/// How a response ended.
struct outcome {
  int status = 0;
  /// The bytes of its body that the connection took, without their framing.
  std::uint64_t bytes_sent = 0;
  /// Empty if all of it was sent. Otherwise the connection's failure, `operation_canceled` if the
  /// server was cancelled, or `rondo::errc::abandoned` if the producer threw.
  std::error_code failure{};
};

/// What a handler answers. The server adds Date and the framing. It honours `Connection: close`,
/// and a Content-Length, to which the body must then keep.
class [[nodiscard]] response {
 public:
  /// With no body. A status outside 200 to 599 throws `usage_error`.
  explicit response(int status = 200) : response(status, content(), no_type) {}

  response(int status, content body, std::string_view content_type)
      : response(status, body, no_type) {
    headers().add("Content-Type", content_type);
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
  /// returned, while the request is still valid, and not at all for HEAD. It sees the task-locals
  /// of this call. If it throws, the connection ends without the end of the body.
  template <class F, class... Args>
  static response stream(F&& producer, Args&&... args) {
    static_assert(
        stream_function<F, body_writer, Args...>,
        "A producer must take an http::body_writer& and then the arguments given with it, "
        "and give a rondo::task<>.");
    response made;
    made.set_producer(bind<body_writer>(std::forward<F>(producer), std::forward<Args>(args)...));
    return made;
  }

  /// Accepts a CONNECT, and hands the connection to `function(tunnel&, args...)` until that
  /// returns.
  template <class F, class... Args>
  static response connect(F&& function, Args&&... args) {
    static_assert(
        stream_function<F, tunnel, Args...>,
        "A tunnel's function must take an http::tunnel& and then the arguments given with "
        "it, and give a rondo::task<>.");
    response made;
    made.state_->tunnel_handler = tunnel::function::make(
        [speak = bind<tunnel>(std::forward<F>(function), std::forward<Args>(args)...)](
            tunnel& stream) { return stream.run(*speak); });
    return made;
  }

  /// The same for an Upgrade to `protocol`, with 101. A client that did not offer it gets 426.
  template <class F, class... Args>
  static response upgrade(std::string_view protocol, F&& function, Args&&... args) {
    return connect(std::forward<F>(function), std::forward<Args>(args)...).switching_to(protocol);
  }

  /// An `upgrade` for connections that are many and mostly idle. The server frees the request, and
  /// all else that it needed for HTTP, and then runs the task that `function(handover&)` gave.
  /// `function` itself is freed too, so it must not be a lambda that is a coroutine.
  template <stream_function<handover> F>
  static response hand_over(std::string_view protocol, F function) {
    response made;
    made.state_->successor = successor_callable::make(
        [function = std::move(function), context = task_context::current()](
            handover& rest) mutable { return context.run(function(rest)); });
    return std::move(made).switching_to(protocol);
  }

  /// The same response with one more field; see `headers::merge`.
  response with(std::string_view name, std::string_view value) && {
    headers().merge(name, value);
    return std::move(*this);
  }
  response with_status(int status) && {
    set_status(status);
    return std::move(*this);
  }
  response with_cookie(const cookie& given) && {
    set_cookie(given);
    return std::move(*this);
  }

  [[nodiscard]] int status() const noexcept { return state_->status; }
  /// Giving an upgrade another status refuses it: its function does not run.
  void set_status(int status) {
    if (std::exchange(state_->status, checked(status)) != 101) return;
    state_->tunnel_handler.reset();
    state_->successor.reset();
  }

  /// A cookie that browsers would drop throws `error` (`errc::bad_field`).
  void set_cookie(const cookie& given) {
    headers().add("Set-Cookie", internal::format_cookie(given));
  }

  [[nodiscard]] http::headers& headers() noexcept { return state_->headers; }
  [[nodiscard]] const http::headers& headers() const noexcept { return state_->headers; }
  /// Empty if the body is streamed. It is `const` so that assigning to it does not compile.
  [[nodiscard]] const std::string_view body() const noexcept { return state_->body.view(); }
  [[nodiscard]] bool is_streamed() const noexcept { return state_->producer != nullptr; }

  /// Replaces the body, whole or streamed, and drops a Content-Length that was set for the old one.
  void set_body(content body) {
    state_->body = internal::stored_content(body);
    state_->producer.reset();
    state_->has_produced = false;
    headers().erase("Content-Length");
  }

  /// Replaces the body with what `function(body_reader&, body_writer&, args...)` writes as it reads
  /// the old one, whole or streamed. Each read gives all that was produced up to a suspension, or
  /// 64 KiB. The old trailers are passed on.
  template <class F, class... Args>
  void transform_body(F&& function, Args&&... args) {
    static_assert(
        transform_function<F, Args...>,
        "A transform must take an http::body_reader&, an http::body_writer& and then the arguments "
        "given with it, and give a rondo::task<>.");
    response old;
    old.headers() = headers();
    auto transform = [function = std::forward<F>(function), ... own = std::forward<Args>(args)](
                         body_reader& in, body_writer& out) mutable {
      return async_invoke(function, in, out, std::move(own)...);
    };
    // What can throw comes first, so that a failure leaves the body as it was.
    state& inner = *old.state_;
    response wrapped =
        stream(&run_transform<decltype(transform)>, std::move(old), std::move(transform));
    headers().erase("Content-Length");
    inner.body = std::move(state_->body);
    inner.producer = std::exchange(state_->producer, std::move(wrapped.state_->producer));
    inner.has_produced = std::exchange(state_->has_produced, false);
  }

  /// Has the server call `function(const outcome&)` once it has sent this response, or has given
  /// up; for an upgrade, once it has sent the head. The request is still valid then.
  template <std::invocable<const outcome&> F>
  void on_finished(F function) {
    state_->finish_hooks.add(std::move(function));
  }

  /// Gives the body, whole or streamed, as a test wants it.
  task<std::string> read_body(request& asked) {
    string_sink sink;
    co_await write_body(sink, asked);
    co_return std::move(sink.text);
  }

  /// The same for a producer that does not look at its request.
  task<std::string> read_body() {
    request blank("GET", "/");
    co_return co_await read_body(blank);
  }

  // The rest is for a server.

  /// Sends the body, whole or streamed, to `sink`, and ends it. A producer can run only once.
  task<> write_body(body_sink& sink, request& asked) {
    if (std::exchange(state_->has_produced, is_streamed()))
      throw usage_error("rondo: a streamed body was written twice");
    return is_streamed() ? (*state_->producer)(sink, asked) : write_whole(sink, body());
  }

  /// Whether it is an `upgrade`, a `connect` or a `hand_over`.
  [[nodiscard]] bool has_tunnel() const noexcept { return state_->tunnel_handler || hands_over(); }
  [[nodiscard]] bool hands_over() const noexcept { return state_->successor != nullptr; }

  /// Runs the function of an `upgrade` or a `connect`, which can be done once.
  task<> run_tunnel(tunnel& stream) {
    if (!state_->tunnel_handler || std::exchange(state_->has_produced, true))
      throw usage_error("rondo: this response has no tunnel to run");
    return (*state_->tunnel_handler)(stream);
  }

  /// What runs after a `hand_over`. It refers to `rest`, but not to this response.
  using successor = decltype(task_context().run(std::declval<task<>>()));
  successor make_successor(handover& rest) { return (*state_->successor)(rest); }

  [[nodiscard]] bool has_finish_hooks() const noexcept { return !state_->finish_hooks.empty(); }

  /// Calls the functions of `on_finished`, once.
  void run_finish_hooks(const request& asked, std::uint64_t bytes_sent,
                        std::error_code failure) noexcept {
    const auto hooks = std::move(state_->finish_hooks);
    hooks.run({status(), bytes_sent, failure}, asked);
  }

 private:
  template <class Stream>
  using stream_callable = lowlevel::callable<task<>, Stream&>;
  using body_callable = lowlevel::callable<task<>, body_sink&, request&>;
  using successor_callable = lowlevel::callable<successor, handover&>;

  /// Held apart, since each middleware moves the response twice.
  struct state : lowlevel::pooled {
    explicit state(const content& given) : body(given) {}

    int status = 200;
    bool has_produced = false;
    http::headers headers;
    internal::stored_content body;
    body_callable::pointer producer;
    tunnel::function::pointer tunnel_handler;
    successor_callable::pointer successor;
    internal::hook_list<const outcome&> finish_hooks;
  };

  struct string_sink final : body_sink {
    void append(std::string_view content) override { text.append(content); }

    std::string text;
  };

  static constexpr const std::string_view* no_type = nullptr;
  static constexpr std::string_view text_type = "Content-Type: text/plain; charset=utf-8\r\n";
  static constexpr std::string_view html_type = "Content-Type: text/html; charset=utf-8\r\n";
  static constexpr std::string_view json_type = "Content-Type: application/json\r\n";

  response(int status, const content& body, const std::string_view* type_line)
      : state_(new state(body)) {
    state_->status = checked(status);
    state_->headers.static_line_ = type_line;
  }

  // The server reaches a `body_writer` only through this, so a program that streams nothing
  // compiles none.
  template <class = void>
  void set_producer(body_writer::producer_function::pointer producer) {
    state_->producer =
        body_callable::make([producer = std::move(producer)](body_sink& sink, request& asked) {
          return body_writer::run(sink, asked, *producer);
        });
  }

  static task<> write_whole(body_sink& sink, std::string_view rest) {
    for (sink.expect(rest.size()); !rest.empty(); sink.expect(0)) {
      const std::string_view slice = rest.substr(0, sink.room());
      sink.append(slice);
      rest.remove_prefix(slice.size());
      if (!rest.empty()) co_await sink.await_room();
    }
    sink.end({});
  }

  response switching_to(std::string_view protocol) && {
    state_->status = 101;
    return std::move(*this).with("Upgrade", protocol);
  }

  static int checked(int status) {
    if (status < 200 || status > 599) refuse(status);
    return status;
  }

  [[noreturn]] static void refuse(int status) {
    throw usage_error("rondo: " + std::to_string(status) + " is not the status of a response");
  }

  template <class Stream, class F, class... Args>
  static typename stream_callable<Stream>::pointer bind(F&& function, Args&&... args) {
    if constexpr (!stream_function<F, Stream, Args...>)
      return nullptr;  // The caller's static_assert has said why.
    else
      return stream_callable<Stream>::make(
          [function = std::forward<F>(function), ... own = std::forward<Args>(args),
           context = task_context::current()](Stream& stream) mutable {
            return context.run_task(async_invoke(function, stream, std::move(own)...));
          });
  }

  template <class Transform>
  static task<> run_transform(body_writer& out, response old, Transform&& transform) {
    internal::body_pipe pipe(internal::declared_length(old.headers()));
    event abandoned;
    co_await finally(when_all(end_transform(transform(pipe, out), pipe, out, abandoned),
                              when_any(old.write_body(pipe, out.request()), abandoned)),
                     pipe.waits.join());
  }

  // A producer that has ended its body may have more to do. One that has not is no longer needed.
  static task<> end_transform(task<> transforming, internal::body_pipe& pipe, body_writer& out,
                              event& abandoned) {
    co_await transforming;
    if (!pipe.is_written()) abandoned.set();
    for (const field each : pipe.trailers())
      if (!out.trailers().contains(each.name)) out.trailers().add(each.name, each.value);
    co_await out.shutdown();
  }

  std::unique_ptr<state> state_;
};

}  // namespace rondo::http
