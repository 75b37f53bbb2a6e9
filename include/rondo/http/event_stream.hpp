#pragma once

#include <chrono>
#include <concepts>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/response.hpp>
#include <rondo/sync/finally.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/time/now.hpp>
#include <rondo/time/sleep.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

// Server-sent events, as the HTML standard defines them.

namespace rondo::http {

struct event_options {
  /// What the page's `addEventListener` names; empty for `message`.
  std::string_view type{};
  /// What the browser sends back as Last-Event-ID when it reconnects; empty to keep the last.
  std::string_view id{};
};
static_assert(std::is_trivially_copyable_v<event_options>);

struct event_stream_options {
  /// After this much silence a comment is sent, so that proxies keep the connection.
  delay heartbeat = std::chrono::seconds(15);
  /// How long a browser waits before it reconnects; by default it chooses.
  std::optional<std::chrono::milliseconds> retry{};
};
static_assert(std::is_trivially_copyable_v<event_stream_options>);

/// Writes the events of one stream.
class event_writer {
 public:
  event_writer(event_writer&&) = delete;
  ~event_writer() = default;

  /// Waits while the client is behind. `data` may have line breaks of any kind, which the page gets
  /// as LF. One in the type or the id throws `error` (`errc::bad_field`).
  task<> send(std::string_view data, event_options options = {}) {
    std::string text;
    append_field(text, "event", options.type);
    append_field(text, "id", options.id);
    for (bool more = true; more;) {
      const std::string_view line = data.substr(0, data.find_first_of(internal::crlf));
      text.append("data: ").append(line).push_back('\n');
      data.remove_prefix(line.size());
      more = internal::skip(data, internal::crlf) || internal::skip(data, "\r") ||
             internal::skip(data, "\n");
    }
    text += '\n';
    return waits_.guard_task(write(std::move(text)));
  }

  /// The id of the last event that the client got before it reconnected; empty on a first visit.
  [[nodiscard]] std::string_view last_event_id() const noexcept {
    return request().headers().get("Last-Event-ID").value_or("");
  }

  [[nodiscard]] http::request& request() const noexcept { return body_.request(); }

  /// The producer of an `event_stream`.
  template <class F>
  static task<> run(body_writer& body, const event_stream_options& options, F&& producer) {
    event_writer events(body);
    if (options.retry)
      co_await events.write("retry: " + std::to_string(options.retry->count()) + "\n\n");
    co_await finally(when_any(producer(events), events.beat(options.heartbeat),
                              body.request().disconnected(), body.request().until_draining()),
                     events.waits_.join());
    // This ends the connection without a report. A browser drops the event that was cut short.
    if (body.is_torn()) throw cancelled{};
  }

 private:
  explicit event_writer(body_writer& body) noexcept : body_(body) {}

  static void append_field(std::string& text, std::string_view name, std::string_view value) {
    if (value.find_first_of(std::string_view("\r\n\0", 3)) != internal::npos)
      throw error(errc::bad_field,
                  "send an event with " + internal::quote(value) + " as its " + std::string(name));
    if (!value.empty()) text.append(name).append(": ").append(value).push_back('\n');
  }

  task<> write(std::string text) {
    co_await body_.write(text);
    last_write_ = now();
  }

  task<> beat(delay interval) {
    while (true) {
      const time_point seen = last_write_;
      co_await sleep_until(interval.after(seen));
      if (last_write_ == seen) co_await write(":\n\n");
    }
  }

  body_writer& body_;
  wait_scope waits_;
  time_point last_write_ = now();
};

/// A response whose events `producer(event_writer&, args...)` sends. The producer is cancelled as
/// soon as the client goes or the server drains; a browser then reconnects by itself.
template <class F, class... Args>
response event_stream(event_stream_options options, F&& producer, Args&&... args) {
  static_assert(stream_function<F, event_writer, Args...>,
                "The producer of an event stream must take an http::event_writer& and then the "
                "arguments given with it, and give a rondo::task<>.");
  if constexpr (stream_function<F, event_writer, Args...>) {
    auto bound = [producer = std::forward<F>(producer),
                  ... own = std::forward<Args>(args)](event_writer& events) mutable {
      return async_invoke(producer, events, std::move(own)...);
    };
    return response::stream(&event_writer::run<decltype(bound)>, options, std::move(bound))
        .with("Content-Type", "text/event-stream")
        .with("Cache-Control", "no-cache")
        // Or else nginx would hold events back.
        .with("X-Accel-Buffering", "no");
  } else {
    return response();
  }
}

template <class F, class... Args>
  requires(!std::same_as<std::decay_t<F>, event_stream_options>)
response event_stream(F&& producer, Args&&... args) {
  return event_stream(event_stream_options{}, std::forward<F>(producer),
                      std::forward<Args>(args)...);
}

}  // namespace rondo::http
