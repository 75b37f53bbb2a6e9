#pragma once

#include <cstdint>
#include <rondo/http/h1/framing.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/syntax.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/io/write_queue.hpp>
#include <string_view>

namespace rondo::http::internal {

/// Puts the framing on one body, and holds it to its Content-Length.
class body_encoder {
 public:
  /// `message` is "request" or "response", for errors.
  body_encoder(lowlevel::write_queue<any_stream>& output, framing body,
               const char* message) noexcept
      : output_(output), framing_(body), message_(message) {}

  /// Throws if `count` more bytes would be too many.
  void require_room(std::uint64_t count) const {
    if (is_sized() && count > framing_.length - written_)
      throw length_mismatch(message_, "more", framing_.length);
  }

  void append(std::string_view content) {
    if (content.empty()) return;
    if (is_chunked())
      output_.append(numeral(content.size(), 16), crlf, content, crlf);
    else
      output_.append(content);
    written_ += content.size();
  }

  /// These go around `count` bytes that are written straight to the stream.
  void begin_direct(std::uint64_t count) {
    if (is_chunked()) output_.append(numeral(count, 16), crlf);
    written_ += count;
  }

  void end_direct() {
    if (is_chunked()) output_.append(crlf);
  }

  /// Only a chunked body has room for `trailers`.
  void end(headers_view trailers) {
    if (is_sized() && !is_complete()) throw length_mismatch(message_, "less", framing_.length);
    if (is_chunked()) output_.append("0\r\n", trailers.text(), crlf);
  }

  /// Whether it has all of its Content-Length.
  [[nodiscard]] bool is_complete() const noexcept {
    return is_sized() && written_ == framing_.length;
  }

 private:
  [[nodiscard]] bool is_chunked() const noexcept { return framing_.by == framing::kind::chunked; }
  [[nodiscard]] bool is_sized() const noexcept { return framing_.by == framing::kind::sized; }

  lowlevel::write_queue<any_stream>& output_;
  framing framing_;
  const char* message_;
  std::uint64_t written_ = 0;
};

}  // namespace rondo::http::internal
