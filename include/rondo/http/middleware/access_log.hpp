#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <rondo/base/log.hpp>
#include <rondo/http/date.hpp>
#include <rondo/http/server/router.hpp>
#include <rondo/time/now.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http {

/// Middleware that gives one line for each response once it has been sent: the Combined Log Format,
/// then the seconds taken, and then the failure if there was one. It also sees the responses that
/// the server makes itself.
class access_log {
 public:
  /// Takes a line without its line end, on the loop's thread.
  using sink = std::function<void(std::string_view)>;

  /// By default the lines go to rondo's log.
  explicit access_log(sink output = to_rondo_log)
      : output_(std::make_shared<sink>(std::move(output))) {}

  template <class = void>
  task<response> operator()(request& asked, next rest) const {
    watch(asked);
    return rest(asked);
  }

  template <class = void>
  void on_refusal(request& asked) const {
    watch(asked);
  }

 private:
  static void to_rondo_log(std::string_view line) {
    write_log(log_level::info, line, log_rate::unlimited);
  }

  template <class = void>
  void watch(request& asked) const {
    asked.on_response([output = output_, &asked, began = now()](response& reply) {
      reply.on_finished([output, &asked, began](const outcome& ended) {
        (*output)(format(asked, ended, now() - began));
      });
    });
  }

  static std::string format(const request& asked, const outcome& ended, duration taken) {
    const std::optional<socket_address> peer = asked.peer_address();
    std::string line = peer ? peer->host() : "-";
    // From "Sun, 06 Nov 1994 08:49:37 GMT" to "06/Nov/1994:08:49:37".
    std::string date(internal::current_date().substr(5, 20));
    date[2] = date[6] = '/';
    date[11] = ':';
    line.append(" - - [").append(date).append(" +0000] \"");
    append_escaped(line, asked.method());
    line += ' ';
    append_escaped(line, asked.target());
    const char* const first = asked.minor_version() == 0 ? " HTTP/1.0\" " : " HTTP/1.1\" ";
    line.append(asked.major_version() == 2 ? " HTTP/2.0\" " : first);
    line.append(std::to_string(ended.status)).append(" ").append(std::to_string(ended.bytes_sent));
    append_quoted(line, asked.headers().get("Referer").value_or(""));
    append_quoted(line, asked.headers().get("User-Agent").value_or(""));
    const auto thousandths = taken / std::chrono::milliseconds(1);
    line.append(" ").append(std::to_string(thousandths / 1000)).append(".");
    line.append(std::to_string(1000 + thousandths % 1000).substr(1));
    if (ended.failure) append_quoted(line, ended.failure.message());
    return line;
  }

  static void append_quoted(std::string& line, std::string_view text) {
    line += " \"";
    append_escaped(line, text);
    line += '"';
  }

  // A client's text can end neither the line nor its own field.
  static void append_escaped(std::string& line, std::string_view text) {
    constexpr std::size_t most = 2048;
    static constexpr internal::char_set plain =
        internal::char_set().with(" !").with('#', '[').with(']', '~');
    line += text.empty() ? "-" : internal::hex_escape(plain, text.substr(0, most));
    if (text.size() > most) line += "...";
  }

  /// Shared with the hooks, which may outlive the router.
  std::shared_ptr<sink> output_;
};

}  // namespace rondo::http
