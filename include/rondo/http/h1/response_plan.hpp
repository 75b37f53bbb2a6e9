#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/http/date.hpp>
#include <rondo/http/h1/body_encoder.hpp>
#include <rondo/http/h1/framing.hpp>
#include <rondo/http/h1/request_parser.hpp>
#include <rondo/http/response.hpp>
#include <rondo/http/server/response_content.hpp>
#include <rondo/http/status.hpp>
#include <string_view>

namespace rondo::http::internal {

/// How one response goes on the wire: its framing, the fields that the server owns, and whether
/// the connection lasts.
class response_plan {
 public:
  response_plan() noexcept = default;

  /// Takes the fields that the server owns out of `reply`. Throws if they contradict its body.
  [[gnu::always_inline]] response_plan(const request_head& asked, response& reply)
      : keep_alive(asked.keep_alive), old_client_(asked.minor_version == 0) {
    std::optional<std::uint64_t> declared;
    if (!reply.headers().is_untouched() && has_special_fields(reply.headers()))
      declared = take_special_fields(reply);
    const int status = reply.status();
    const response_content content(asked.method, reply, declared);
    has_body = content.is_sent;
    if (content.length)
      body.length = *content.length;
    else
      body.by = old_client_ ? framing::kind::until_close : framing::kind::chunked;
    const bool leaves_http = status == 101 || (asked.method == "CONNECT" && status < 300);
    states_framing_ = !leaves_http && content.is_described;
    states_connection_ = !leaves_http;
    // After a refused CONNECT, what the client has sent ahead is not HTTP either.
    if (leaves_http || asked.method == "CONNECT") keep_alive = false;
    if (has_body && body.by == framing::kind::until_close) keep_alive = false;
  }

  /// Queues the head, and then `content`. If it throws, it has queued nothing.
  void write(const response& reply, std::string_view content,
             lowlevel::write_queue<any_stream>& output) const {
    const std::string_view fields = reply.headers().text();
    char* const start = output.prepare(max_own_size + fields.size() + content.size());
    char* end = start;
    const auto put = [&end](std::string_view text) {
      end = std::copy_n(text.data(), text.size(), end);
    };
    if (reply.status() == 200) {
      put("HTTP/1.1 200 OK\r\n");
    } else {
      put("HTTP/1.1 ");
      put(numeral(static_cast<std::uint64_t>(reply.status())));
      put(" ");
      put(reason_phrase(reply.status()));
      put(crlf);
    }
    put(fields);
    if (!dated_) {
      put("Date: ");
      put(current_date());
      put(crlf);
    }
    if (offers_upgrade_) put("Connection: Upgrade\r\n");
    if (states_connection_ && !keep_alive) put("Connection: close\r\n");
    if (keep_alive && old_client_) put("Connection: keep-alive\r\n");
    if (states_framing_ && body.by == framing::kind::chunked) put("Transfer-Encoding: chunked\r\n");
    if (states_framing_ && body.by == framing::kind::sized) {
      put("Content-Length: ");
      end = std::to_chars(end, end + max_digits, body.length).ptr;
      put(crlf);
    }
    put(crlf);
    put(content);
    output.commit(static_cast<std::size_t>(end - start));
  }

  framing body;
  bool has_body = false;
  bool keep_alive = false;

 private:
  static constexpr std::size_t max_digits = 20;
  /// More than the status line and all the fields that `write` adds.
  static constexpr std::size_t max_own_size = 256;

  static bool has_special_fields(const headers& fields) noexcept {
    return fields.contains("Content-Length") || fields.contains("Transfer-Encoding") ||
           fields.contains("Connection") || fields.contains("Date") || fields.contains("Upgrade");
  }

  [[gnu::noinline]] std::optional<std::uint64_t> take_special_fields(response& reply) {
    headers& fields = reply.headers();
    const std::optional<std::uint64_t> declared = declared_length(fields);
    dated_ = fields.contains("Date");
    offers_upgrade_ = fields.contains("Upgrade");
    keep_alive = keep_alive && !fields.has_token("Connection", "close");
    fields.erase("Content-Length").erase("Transfer-Encoding").erase("Connection");
    return declared;
  }

  bool old_client_ = false;
  bool dated_ = false;
  bool offers_upgrade_ = false;
  bool states_framing_ = true;
  bool states_connection_ = true;
};

}  // namespace rondo::http::internal
