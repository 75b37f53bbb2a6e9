#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/h1/framing.hpp>
#include <rondo/http/h1/head_scanner.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>
#include <system_error>

namespace rondo::http {

/// Takes the framing off one body, strictly to RFC 9112 unless that is `lenient`. It does no I/O,
/// and keeps nothing of its input but the trailers and a line that is not yet whole.
class body_decoder {
 public:
  /// The most that a chunk's size and extensions may take.
  static constexpr std::size_t max_chunk_line = 4096;

  explicit body_decoder(framing body, std::size_t max_trailers = default_max_head) noexcept
      : remaining_(body.length), trailer_room_(max_trailers), by_(body.by), lenient_(body.lenient) {
    if (by_ == framing::kind::until_close) remaining_ = UINT64_MAX;
    if (by_ == framing::kind::chunked)
      stage_ = stage::size_line;
    else if (remaining_ == 0)
      stage_ = stage::done;
  }

  /// Removes framing, and then up to `most` bytes of content, from the front of `input`, and
  /// gives that content. What follows the body stays in `input`.
  std::string_view decode(std::string_view& input, std::size_t most = SIZE_MAX) {
    while (!input.empty() && stage_ < stage::data) decode_framing(input);
    if (stage_ != stage::data) return {};
    const std::string_view content = input.substr(0, std::min<std::uint64_t>(most, remaining_));
    input.remove_prefix(content.size());
    skip(content.size());
    return content;
  }

  /// Counts up to `announced` bytes of content that have gone past the decoder.
  void skip(std::size_t count) noexcept {
    remaining_ -= count;
    if (remaining_ == 0) stage_ = by_ == framing::kind::chunked ? stage::data_cr : stage::done;
  }

  /// Says that the input has ended in good order, which is how some bodies end.
  void end_input() noexcept {
    if (by_ == framing::kind::until_close) stage_ = stage::done;
  }

  [[nodiscard]] bool done() const noexcept { return stage_ == stage::done; }
  [[nodiscard]] std::error_code error() const noexcept {
    return stage_ == stage::failed ? fault_ : std::error_code();
  }
  /// The content that is known to be still to come.
  [[nodiscard]] std::uint64_t announced() const noexcept {
    return by_ == framing::kind::until_close ? 0 : remaining_;
  }
  /// Whether it has let something pass that RFC 9112 does not allow.
  [[nodiscard]] bool was_irregular() const noexcept { return irregular_; }

  [[nodiscard]] headers_view trailers() const noexcept { return trailers_; }

 private:
  enum class stage : std::uint8_t { size_line, data_cr, data_lf, trailer_line, data, done, failed };

  void decode_framing(std::string_view& input) {
    if (stage_ == stage::data_cr && input.front() == '\n' && tolerate()) stage_ = stage::data_lf;
    if (stage_ == stage::data_cr) return expect(input, "\r", stage::data_lf);
    if (stage_ == stage::data_lf) return expect(input, "\n", stage::size_line);
    const bool is_size = stage_ == stage::size_line;
    const std::size_t room = (is_size ? max_chunk_line : trailer_room_) - partial_.size();
    const std::size_t feed = input.substr(0, room).find('\n');
    if (feed == internal::npos && input.size() >= room)
      return fail(is_size ? errc::bad_chunk : errc::head_too_large);
    std::string_view line = input.substr(0, feed == internal::npos ? feed : feed + 1);
    input.remove_prefix(line.size());
    if (feed == internal::npos || !partial_.empty()) {
      partial_.append(line);
      if (feed == internal::npos) return;
      line = partial_.view();
    }
    if (is_size)
      parse_size(line);
    else
      parse_trailer(line);
    partial_.consume(partial_.size());
  }

  void expect(std::string_view& input, std::string_view byte, stage next) noexcept {
    if (!internal::skip(input, byte)) return fail(errc::bad_chunk);
    stage_ = next;
  }

  bool tolerate() noexcept {
    irregular_ = lenient_;
    return lenient_;
  }

  static bool is_padding_or_extension(std::string_view rest) noexcept {
    rest = internal::trim(internal::without_line_end(rest));
    return (rest.empty() || rest.front() == ';') && internal::value_chars.covers(rest);
  }

  static bool are_extensions(std::string_view rest) noexcept {
    while (rest != internal::crlf)
      if (!skip_extension(rest)) return false;
    return true;
  }

  void parse_size(std::string_view line) noexcept {
    if (internal::blanks.has(line.front()) && tolerate()) internal::blanks.take(line);
    const auto size = internal::to_count(internal::hex_digits.take(line), 16);
    if (!size || !(are_extensions(line) || (is_padding_or_extension(line) && tolerate())))
      return fail(errc::bad_chunk);
    remaining_ = *size;
    stage_ = remaining_ > 0 ? stage::data : stage::trailer_line;
  }

  static bool skip_extension(std::string_view& line) noexcept {
    if (!skip_separator(line, ";") || internal::token_chars.take(line).empty()) return false;
    if (!skip_separator(line, "=")) return true;
    return !internal::token_chars.take(line).empty() || internal::skip_quoted(line);
  }

  // With the blanks around it, which are allowed nowhere else.
  static bool skip_separator(std::string_view& line, std::string_view separator) noexcept {
    std::string_view rest = line;
    internal::blanks.take(rest);
    if (!internal::skip(rest, separator)) return false;
    internal::blanks.take(rest);
    line = rest;
    return true;
  }

  void parse_trailer(std::string_view line) {
    trailer_room_ -= line.size();
    std::string mended;
    if (!line.ends_with(internal::crlf) && tolerate())
      line = mended.append(internal::without_line_end(line)).append(internal::crlf);
    if (line == internal::crlf)
      stage_ = stage::done;
    else if (const std::optional<field> next = internal::take_field(line))
      trailers_.add(next->name, next->value);
    else
      fail(errc::bad_field);
  }

  void fail(errc fault) noexcept {
    stage_ = stage::failed;
    fault_ = fault;
  }

  std::uint64_t remaining_;
  std::size_t trailer_room_;
  framing::kind by_;
  bool lenient_;
  bool irregular_ = false;
  stage stage_ = stage::data;
  errc fault_ = internal::fine;
  buffer partial_;
  headers trailers_;
};

}  // namespace rondo::http
