#pragma once

#include <cstddef>
#include <optional>
#include <rondo/http/error.hpp>
#include <rondo/http/framing.hpp>
#include <rondo/http/head_scanner.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/status.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>
#include <system_error>

namespace rondo::http {

struct response_head {
  response_head() noexcept = default;

  int status = 0;
  std::string reason;
  http::headers headers;
  framing body;
  /// The bytes of input that it took.
  std::size_t size = 0;
  int minor_version = 1;
  bool keep_alive = false;
};

/// Like `request_parser`, for the head of one response, interim or final. The head is a copy.
class response_parser {
 public:
  /// `method` is the request's, and must outlive the parser.
  explicit response_parser(std::string_view method,
                           std::size_t max_head = default_max_head) noexcept
      : method_(method), scanner_(max_head) {}

  [[nodiscard]] bool parse(std::string_view input) {
    const bool had_first_line = scanner_.has_first_line();
    const bool ended = scanner_.scan(input);
    if (scanner_.has_first_line() && !had_first_line)
      fault_ = parse_line(scanner_.first_line(input));
    if (!failed()) fault_ = scanner_.fault();
    if (!failed() && ended) fault_ = parse_fields(scanner_.fields(input));
    head_.size = scanner_.size();
    return failed() || ended;
  }

  [[nodiscard]] response_head& head() noexcept { return head_; }
  [[nodiscard]] std::error_code error() const noexcept {
    return failed() ? fault_ : std::error_code();
  }
  [[nodiscard]] bool failed() const noexcept { return fault_ != internal::fine; }

 private:
  errc parse_line(std::string_view line) {
    const errc fault = internal::parse_version(internal::take_until(line, ' '),
                                               errc::bad_status_line, head_.minor_version);
    if (fault != internal::fine) return fault;
    const std::string_view code = internal::take_until(line, ' ');
    if (code.size() != 3 || !internal::digits.covers(code) || code.front() == '0' ||
        !internal::value_chars.covers(line))
      return errc::bad_status_line;
    head_.status = static_cast<int>(*internal::to_count(code));
    head_.reason = line;
    return internal::fine;
  }

  // A client must take a folded line for a space (RFC 9112 5.2).
  static std::string unfold(std::string_view lines) {
    std::string flat(lines);
    for (std::size_t at = 2; at < flat.size(); ++at)
      if (flat[at - 1] == '\n' && internal::blanks.has(flat[at])) flat[at - 2] = flat[at - 1] = ' ';
    return flat;
  }

  errc parse_fields(std::string_view folded) {
    internal::framing_fields said;
    const std::string flat = unfold(folded);
    for (std::string_view lines = flat; !lines.empty();) {
      const std::optional<field> next = internal::take_field(lines);
      if (!next) return errc::bad_field;
      said.note(*next);
      head_.headers.add(next->name, next->value);
    }
    const bool leaves_http = head_.status == 101 || (method_ == "CONNECT" && head_.status < 300);
    head_.keep_alive = said.keep_alive(head_.minor_version) && !leaves_http;
    if (internal::ends_with_head(method_, head_.status)) return internal::fine;
    head_.body.by = framing::kind::until_close;
    const errc fault = said.settle(head_.minor_version, head_.body);
    if (head_.body.by == framing::kind::until_close) head_.keep_alive = false;
    return fault;
  }

  std::string_view method_;
  internal::head_scanner scanner_;
  response_head head_;
  errc fault_ = internal::fine;
};

}  // namespace rondo::http
