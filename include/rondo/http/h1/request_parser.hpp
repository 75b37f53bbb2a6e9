#pragma once

#include <cstddef>
#include <optional>
#include <rondo/http/error.hpp>
#include <rondo/http/h1/framing.hpp>
#include <rondo/http/h1/head_scanner.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/request_head.hpp>
#include <rondo/http/syntax.hpp>
#include <rondo/http/target.hpp>
#include <string_view>
#include <system_error>
#include <utility>

namespace rondo::http {

/// The head of an HTTP/1.1 request. Its views refer to the input that was last given to the parser.
struct request_head : basic_request_head {
  framing body;
  /// The bytes of input that it takes.
  std::size_t size = 0;
  bool keep_alive = false;
  bool expects_continue = false;
};

/// Parses the head of one request, strictly to RFC 9112. It does no I/O, allocates nothing, and
/// takes time linear in its input however that arrives.
class request_parser {
 public:
  explicit request_parser(std::size_t max_head = default_max_head) noexcept : scanner_(max_head) {}

  /// `input` is all that has come so far; it may have moved since the last call. False if more is
  /// needed. Otherwise there is a `head` or an `error`, and the parser is spent.
  [[nodiscard]] bool parse(std::string_view input) noexcept {
    if (std::exchange(is_first_call_, false) && parse_if_well_formed(input)) return true;
    const bool had_first_line = scanner_.has_first_line();
    const bool ended = scanner_.scan(input);
    const std::string_view line = scanner_.first_line(input);
    // What is not HTTP is refused without waiting for a blank line that may never come.
    if (!line.empty() && line.front() != '\r' && !internal::token_chars.has(line.front()))
      fault_ = errc::bad_request_line;
    else if (scanner_.has_first_line() && (ended || !had_first_line))
      fault_ = parse_line(line);
    if (fault_ != internal::fine) return true;
    if (ended) fault_ = conclude(input);
    return ended;
  }

  [[nodiscard]] const request_head& head() const noexcept { return head_; }
  [[nodiscard]] std::error_code error() const noexcept {
    return failed() ? fault_ : std::error_code();
  }
  [[nodiscard]] bool failed() const noexcept { return fault_ != internal::fine; }

 private:
  // Most heads come whole and have no fault, so the scan for their end can be left out. False, with
  // nothing changed, for any other.
  [[gnu::flatten]] bool parse_if_well_formed(std::string_view input) noexcept {
    std::string_view rest = input.substr(0, scanner_.limit());
    const std::string_view line = internal::take_value_chars(rest);
    if (internal::skip(rest, internal::crlf) && parse_line(line) == internal::fine) {
      const std::string_view fields = rest;
      if (parse_fields(rest) == internal::fine && rest.starts_with(internal::crlf)) {
        head_.headers = headers_view({fields.begin(), rest.begin()});
        head_.size = static_cast<std::size_t>(rest.data() - input.data()) + internal::crlf.size();
        return true;
      }
    }
    head_ = {};
    return false;
  }

  errc parse_line(std::string_view line) noexcept {
    head_.method = internal::token_chars.take(line);
    if (head_.method.empty() || !internal::skip(line, " ")) return errc::bad_request_line;
    head_.target = internal::take_until(line, ' ');
    const errc fault = internal::parse_version(line, errc::bad_request_line, head_.minor_version);
    if (fault != internal::fine) return fault;
    internal::target_parts parts;
    if (!internal::split_target(head_.method, head_.target, parts)) return errc::bad_target;
    head_.host = parts.authority;
    head_.path = parts.path;
    head_.query = parts.query;
    return internal::fine;
  }

  errc conclude(std::string_view input) noexcept {
    if (scanner_.fault() == errc::head_too_large && !scanner_.has_first_line())
      return scanner_.first_line(input).find(' ') == internal::npos ? errc::bad_request_line
                                                                    : errc::target_too_long;
    if (scanner_.fault() != internal::fine) return scanner_.fault();
    head_.size = scanner_.size();
    head_.headers = headers_view(scanner_.fields(input));
    std::string_view lines = head_.headers.text();
    return parse_fields(lines);
  }

  // Removes the fields from `lines`, up to its end or a blank line.
  errc parse_fields(std::string_view& lines) noexcept {
    internal::framing_fields said;
    bool has_host = false;
    bool expects_more = false;
    while (!lines.empty() && !lines.starts_with(internal::crlf)) {
      const std::optional<field> next = internal::take_field(lines);
      if (!next) return errc::bad_field;
      if (internal::is_named(next->name, "host")) {
        if (has_host || !internal::parse_authority(next->value)) return errc::bad_host;
        has_host = true;
        if (head_.host.empty()) head_.host = next->value;
      } else if (internal::is_named(next->name, "expect")) {
        expects_more = !note_expectations(next->value) || expects_more;
      } else {
        said.note(*next);
      }
    }
    if (!has_host && head_.minor_version > 0) return errc::bad_host;
    head_.keep_alive = said.keep_alive(head_.minor_version);
    head_.upgrade = said.upgrade() && head_.minor_version > 0;
    if (const errc fault = said.settle(head_.minor_version, head_.body); fault != internal::fine)
      return fault;
    const bool has_body = head_.body.by != framing::kind::sized || head_.body.length > 0;
    if (has_body && head_.method == "CONNECT") return errc::bad_framing;
    return expects_more ? errc::unsupported_expectation : internal::fine;
  }

  // False if there is one that cannot be met. HTTP/1.0 has none.
  bool note_expectations(std::string_view list) noexcept {
    while (!list.empty() && head_.minor_version > 0) {
      const std::string_view expected = internal::take_member(list);
      if (internal::same_name(expected, "100-continue"))
        head_.expects_continue = true;
      else if (!expected.empty())
        return false;
    }
    return true;
  }

  internal::head_scanner scanner_;
  request_head head_;
  errc fault_ = internal::fine;
  bool is_first_call_ = true;
};

}  // namespace rondo::http
