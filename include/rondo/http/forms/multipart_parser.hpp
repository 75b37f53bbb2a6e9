#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <rondo/base/buffer.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http::internal {

/// Splits a multipart body (RFC 2046 5.1.1). It does no I/O, and holds back only a head, or bytes
/// that may begin a boundary line.
class multipart_parser {
 public:
  enum class event : std::uint8_t {
    need_input,
    /// `text` is content. Before the first head, it is the preamble.
    content,
    /// The part, or the preamble, is over.
    end_of_part,
    /// `text` is the fields of the next part.
    head,
    end_of_body,
    failed,
  };

  multipart_parser(std::string_view boundary, std::size_t max_head)
      : delimiter_(std::string("\r\n--").append(boundary)), max_head_(max_head) {}

  void add(buffer more) { input_.append(std::move(more)); }

  event next() {
    switch (stage_) {
      case stage::content: return read_content();
      case stage::head: return read_head();
      case stage::done: return event::end_of_body;
      default: return event::failed;
    }
  }

  /// It lasts until the next `add`.
  [[nodiscard]] std::string_view text() const noexcept { return text_; }
  [[nodiscard]] errc fault() const noexcept { return fault_; }

 private:
  enum class stage : std::uint8_t { content, head, done, failed };

  static std::size_t find(std::string_view text, std::string_view wanted) noexcept {
    if (text.empty()) return npos;
    // It skips ahead by the length of `wanted`, whatever the content.
    const void* const found = ::memmem(text.data(), text.size(), wanted.data(), wanted.size());
    return found != nullptr
               ? static_cast<std::size_t>(static_cast<const char*>(found) - text.data())
               : npos;
  }

  event read_content() {
    const std::string_view input = input_.view();
    if (input.starts_with(delimiter_)) {
      input_.consume(delimiter_.size());
      stage_ = stage::head;
      return event::end_of_part;
    }
    std::size_t size = find(input, delimiter_);
    if (size == npos) size = size_before_possible_delimiter(input);
    if (size == 0) return event::need_input;
    text_ = input.substr(0, size).substr(std::exchange(is_at_start_, false) ? crlf.size() : 0);
    input_.consume(size);
    return event::content;
  }

  [[nodiscard]] std::size_t size_before_possible_delimiter(std::string_view input) const noexcept {
    const std::size_t tail = input.size() - std::min(input.size(), delimiter_.size());
    const std::size_t last = input.substr(tail).rfind('\r');
    return last != npos && delimiter_.starts_with(input.substr(tail + last)) ? tail + last
                                                                             : input.size();
  }

  // The input begins just after a boundary.
  event read_head() {
    const std::string_view input = input_.view().substr(0, max_head_);
    if (input.starts_with("--")) {
      stage_ = stage::done;
      return event::end_of_body;
    }
    if (input.starts_with('\n')) return fail(errc::bad_line_end);
    const std::size_t blank_line = find(input.substr(scanned_), "\r\n\r\n");
    if (blank_line == npos) {
      scanned_ = input.size() - std::min<std::size_t>(input.size(), 3);
      return input.size() < max_head_ ? event::need_input : fail(errc::part_head_too_large);
    }
    // The last CRLF stays, since it also begins the next boundary line if there is no content.
    text_ = input.substr(0, std::exchange(scanned_, 0) + blank_line + crlf.size());
    input_.consume(text_.size());
    is_at_start_ = true;
    stage_ = stage::content;
    blanks.take(text_);
    if (!skip(text_, crlf)) return fail(errc::bad_multipart);
    for (std::string_view lines = text_; !lines.empty();)
      if (!take_field(lines)) return fail(errc::bad_part_head);
    return event::head;
  }

  event fail(errc cause) noexcept {
    fault_ = cause;
    stage_ = stage::failed;
    return event::failed;
  }

  std::string delimiter_;
  std::size_t max_head_;
  buffer input_{const_bytes(crlf)};
  std::string_view text_;
  /// How much of a head is known not to hold its end.
  std::size_t scanned_ = 0;
  stage stage_ = stage::content;
  /// The input begins with a CRLF that is not content.
  bool is_at_start_ = true;
  errc fault_{};
};

}  // namespace rondo::http::internal
