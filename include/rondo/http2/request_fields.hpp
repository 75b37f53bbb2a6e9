#pragma once

#include <cstdint>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/http/request_head.hpp>
#include <rondo/http2/field_list.hpp>
#include <string>
#include <string_view>

namespace rondo::http2::internal {

/// Gathers a request's fields into the head that HTTP/1.1 would have given. nghttp2 has checked
/// their characters, and that the pseudo-headers are all there.
class request_fields {
 public:
  explicit request_fields(std::size_t max_head) noexcept : room_(max_head) {}

  // Inlined, each comparison with a literal is one or two instructions.
  [[gnu::flatten]] void add(std::string_view name, std::string_view value) {
    const std::size_t line_size = name.size() + value.size() + 4;
    if (line_size > room_ && !fault_)
      fault_ = name == ":path" ? http::errc::target_too_long : http::errc::head_too_large;
    if (fault_) return;
    room_ -= line_size;
    size_ += line_size;
    if (name.starts_with(':')) return add_pseudo(name, value);
    if (name == "cookie") {
      // Clients split it, to compress better (RFC 9113 8.2.3).
      cookie_.append(cookie_.empty() ? "" : "; ").append(value);
    } else if (name == "host") {
      if (!authority_.empty() && !wire::same_name(authority_, value)) fault_ = http::errc::bad_host;
      authority_ = value;
    } else {
      if (name == "content-length") length_ = wire::to_count(value);
      if (name == "expect") note_expectation(value);
      add_line(name, value);
    }
  }

  /// Call it once, after the last field.
  void finish() {
    if (!cookie_.empty()) add_line("cookie", cookie_);
    add_line("host", authority_);
    wire::target_parts parts;
    if (!fault_ && !is_connect() &&
        !(wire::split_target(method_, target_, parts) && parts.authority.empty()))
      fault_ = http::errc::bad_target;
    if (!fault_ && !wire::parse_authority(authority_)) fault_ = http::errc::bad_host;
    head_ = {.method = method_,
             .target = target_,
             .path = parts.path,
             .query = parts.query,
             .host = authority_,
             .headers = http::headers_view(lines_.view()),
             .major_version = 2};
  }

  void refuse(std::error_code cause) noexcept { fault_ = cause; }

  [[nodiscard]] const http::basic_request_head& head() const noexcept { return head_; }
  /// Why the request is to be refused; empty if it is not.
  [[nodiscard]] std::error_code fault() const noexcept { return fault_; }
  [[nodiscard]] std::optional<std::uint64_t> length() const noexcept { return length_; }
  [[nodiscard]] bool expects_continue() const noexcept { return expects_continue_; }
  [[nodiscard]] bool is_connect() const noexcept { return method_ == "CONNECT"; }
  /// The bytes that it holds.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  void add_pseudo(std::string_view name, std::string_view value) {
    if (name == ":method") method_ = value;
    if (name == ":path") target_ = value;
    if (name == ":authority") authority_ = value;
  }

  void add_line(std::string_view name, std::string_view value) {
    constexpr std::size_t usual_size = 512;
    if (lines_.empty()) static_cast<void>(lines_.prepare(usual_size));
    lines_.append_all(name, ": ", value, "\r\n");
  }

  void note_expectation(std::string_view value) noexcept {
    expects_continue_ = wire::same_name(value, "100-continue");
    if (!expects_continue_ && !value.empty()) fault_ = http::errc::unsupported_expectation;
  }

  std::string method_;
  std::string target_;
  std::string authority_;
  std::string cookie_;
  buffer lines_;
  http::basic_request_head head_;
  std::optional<std::uint64_t> length_;
  std::error_code fault_;
  std::size_t room_;
  std::size_t size_ = 0;
  bool expects_continue_ = false;
};

}  // namespace rondo::http2::internal
