#pragma once

#include <cstdint>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/http/date.hpp>
#include <rondo/http/framing.hpp>
#include <rondo/http/outbox.hpp>
#include <rondo/http/request_parser.hpp>
#include <rondo/http/response.hpp>
#include <rondo/http/status.hpp>
#include <string_view>

namespace rondo::http::internal {

/// How one response goes on the wire: its framing, the fields that the server owns, and whether
/// the connection lasts.
class reply_plan {
 public:
  reply_plan() noexcept = default;

  /// Takes the fields that the server owns out of `reply`. Throws if they contradict its body.
  reply_plan(const request_head& asked, response& reply, bool streamed)
      : has_body(!ends_with_head(asked.method, reply.status())),
        keep_alive(asked.keep_alive),
        old_client_(asked.minor_version == 0) {
    std::optional<std::uint64_t> declared;
    if (has_special_fields(reply.headers())) declared = take_special_fields(reply);
    const int status = reply.status();
    if (declared && has_body && !streamed && *declared != reply.body().size())
      throw length_mismatch("response", reply.body().size() < *declared ? "less" : "more",
                            *declared);
    if (status == 205) {
      has_body = false;
    } else if (declared || !streamed) {
      body.length = declared.value_or(reply.body().size());
    } else {
      body.by = old_client_ ? framing::kind::until_close : framing::kind::chunked;
    }
    const bool leaves_http = status == 101 || (asked.method == "CONNECT" && status < 300);
    states_framing_ = !leaves_http && status != 204 && (status != 304 || declared);
    states_connection_ = !leaves_http;
    // After a refused CONNECT, what the client has sent ahead is not HTTP either.
    if (leaves_http || asked.method == "CONNECT") keep_alive = false;
    if (has_body && body.by == framing::kind::until_close) keep_alive = false;
  }

  void write_head(const response& reply, outbox& output) const {
    if (reply.status() == 200)
      output.append("HTTP/1.1 200 OK\r\n", reply.headers().text());
    else
      output.append("HTTP/1.1 ", numeral(static_cast<std::uint64_t>(reply.status())), " ",
                    reason_phrase(reply.status()), crlf, reply.headers().text());
    if (!dated_) output.append("Date: ", current_date(), crlf);
    if (offers_upgrade_) output.append("Connection: Upgrade\r\n");
    if (states_connection_ && !keep_alive) output.append("Connection: close\r\n");
    if (keep_alive && old_client_) output.append("Connection: keep-alive\r\n");
    if (!states_framing_ || body.by == framing::kind::until_close)
      output.append(crlf);
    else if (body.by == framing::kind::chunked)
      output.append("Transfer-Encoding: chunked\r\n\r\n");
    else
      output.append("Content-Length: ", numeral(body.length), "\r\n\r\n");
  }

  framing body;
  bool has_body = false;
  bool keep_alive = false;

 private:
  static bool has_special_fields(headers_view fields) noexcept {
    // Most responses have a Content-Type and no more.
    const std::string_view lines = fields.text();
    if (lines.starts_with("Content-Type:") && lines.find('\n') == lines.size() - 1) return false;
    for (const field each : fields)
      for (const std::string_view name :
           {"Content-Length", "Transfer-Encoding", "Connection", "Date", "Upgrade"})
        if (same_name(each.name, name)) return true;
    return false;
  }

  std::optional<std::uint64_t> take_special_fields(response& reply) {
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
