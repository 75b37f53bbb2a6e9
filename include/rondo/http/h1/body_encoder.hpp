#pragma once

#include <cstdint>
#include <optional>
#include <rondo/http/declared_length.hpp>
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
      : output_(output),
        meter_(message,
               body.by == framing::kind::sized ? std::optional(body.length) : std::nullopt),
        is_chunked_(body.by == framing::kind::chunked) {}

  /// Throws if `count` more bytes would be too many.
  void require_room(std::uint64_t count) const { meter_.require_room(count); }

  void append(std::string_view content) {
    if (content.empty()) return;
    if (is_chunked_)
      output_.append(numeral(content.size(), 16), crlf, content, crlf);
    else
      output_.append(content);
    meter_.add(content.size());
  }

  /// These go around `count` bytes that are written straight to the stream.
  void begin_direct(std::uint64_t count) {
    if (is_chunked_) output_.append(numeral(count, 16), crlf);
    meter_.add(count);
  }

  void end_direct() {
    if (is_chunked_) output_.append(crlf);
  }

  /// Only a chunked body has room for `trailers`.
  void end(headers_view trailers) {
    meter_.require_full();
    if (is_chunked_) output_.append("0\r\n", trailers.text(), crlf);
  }

  /// Whether it has all of its Content-Length.
  [[nodiscard]] bool is_complete() const noexcept { return meter_.is_full(); }

 private:
  lowlevel::write_queue<any_stream>& output_;
  length_meter meter_;
  bool is_chunked_;
};

}  // namespace rondo::http::internal
