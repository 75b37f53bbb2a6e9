#pragma once

#include <cstddef>
#include <optional>
#include <rondo/http/error.hpp>
#include <rondo/http/h1/framing.hpp>
#include <rondo/http/h1/head_scanner.hpp>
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
/// It takes what servers get wrong wherever the framing stays clear, and then turns `keep_alive`
/// off.
class response_parser {
 public:
  /// `method` is the request's, and must outlive the parser.
  explicit response_parser(std::string_view method,
                           std::size_t max_head = default_max_head) noexcept
      : method_(method), scanner_(max_head, true) {}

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
    irregular_ = !internal::blanks.take(line).empty();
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
    std::string flat;
    while (!lines.empty()) {
      std::string_view line = internal::take_until(lines, '\n');
      if (line.ends_with('\r')) line.remove_suffix(1);
      const bool folded = !lines.empty() && internal::blanks.has(lines.front());
      flat.append(line).append(folded ? "  " : "\n");
    }
    return flat;
  }

  // False if the field cannot be trusted, nor left out.
  bool mend_field(std::string_view line, internal::framing_fields& said) {
    const std::size_t colon = line.find(':');
    if (colon == internal::npos ||
        line.find_first_of(std::string_view("\r\0", 2)) != internal::npos)
      return false;
    const field next{internal::trim(line.substr(0, colon)), internal::trim(line.substr(colon + 1))};
    const bool usable = internal::is_token(next.name) && internal::value_chars.covers(next.value);
    if (!usable || next.name.size() != colon) {
      irregular_ = true;
      if (internal::same_name(next.name, "content-length") ||
          internal::same_name(next.name, "transfer-encoding"))
        return false;
    }
    if (usable) keep_field(next, said);
    return true;
  }

  void keep_field(field next, internal::framing_fields& said) {
    if (internal::is_named(next.name, "content-length") && !is_new_length(next.value)) return;
    if (internal::is_named(next.name, "transfer-encoding"))
      note_codings(next, said);
    else
      said.note(next);
    head_.headers.add_checked(next);
  }

  // The same length may stand several times, in one field or in more (RFC 9110 8.6).
  bool is_new_length(std::string_view& value) {
    std::string_view rest = value;
    const std::string_view first = internal::take_member(rest);
    const bool listed = !rest.empty();
    while (!rest.empty())
      if (internal::take_member(rest) != first) return true;
    if (listed) value = first;
    const bool repeated = length_ == value;
    length_ = value;
    irregular_ = irregular_ || listed || repeated;
    return !repeated;
  }

  // RFC 2616 had `identity`, for no coding at all.
  void note_codings(field codings, internal::framing_fields& said) {
    do {
      const std::string_view coding = internal::take_member(codings.value);
      if (internal::same_name(coding, "identity"))
        irregular_ = true;
      else
        said.note({codings.name, coding});
    } while (!codings.value.empty());
  }

  errc parse_fields(std::string_view folded) {
    internal::framing_fields said;
    // Most heads need no mending.
    for (std::string_view rest = folded;
         const std::optional<field> next = internal::take_field(rest); folded = rest) {
      if (!rest.empty() && internal::blanks.has(rest.front())) break;
      keep_field(*next, said);
    }
    const std::string flat = unfold(folded);
    for (std::string_view lines = flat; !lines.empty();)
      if (!mend_field(internal::take_until(lines, '\n'), said)) return errc::bad_field;
    irregular_ = irregular_ || scanner_.saw_bare_lf();
    const bool leaves_http = head_.status == 101 || (method_ == "CONNECT" && head_.status < 300);
    head_.keep_alive = said.keep_alive(head_.minor_version) && !leaves_http && !irregular_;
    if (internal::ends_with_head(method_, head_.status)) return internal::fine;
    head_.body.by = framing::kind::until_close;
    const errc fault = said.settle(head_.minor_version, head_.body);
    if (head_.body.by == framing::kind::until_close) head_.keep_alive = false;
    head_.body.lenient = true;
    return fault;
  }

  std::string_view method_;
  std::optional<std::string> length_;
  bool irregular_ = false;
  internal::head_scanner scanner_;
  response_head head_;
  errc fault_ = internal::fine;
};

}  // namespace rondo::http
