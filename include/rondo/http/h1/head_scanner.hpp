#pragma once

#include <cstddef>
#include <optional>
#include <rondo/http/error.hpp>
#include <rondo/http/h1/framing.hpp>
#include <rondo/http/syntax.hpp>
#include <string_view>

namespace rondo::http {

inline constexpr std::size_t default_max_head = std::size_t{64} * 1024;

namespace internal {

/// Finds the first line and the end of a head in input that grows, looking at each byte once.
class head_scanner {
 public:
  explicit head_scanner(std::size_t limit, bool takes_bare_lf = false) noexcept
      : limit_(limit), takes_bare_lf_(takes_bare_lf) {}

  /// True once the head has ended, or cannot.
  bool scan(std::string_view input) noexcept {
    input = input.substr(0, limit_);
    while (!complete_) {
      const std::size_t feed = input.find('\n', scanned_);
      if (feed == npos) {
        scanned_ = input.size();
        if (scanned_ == limit_) fault_ = errc::head_too_large;
        return fault_ != fine;
      }
      const bool bare = feed == 0 || input[feed - 1] != '\r';
      if (bare && !takes_bare_lf_) {
        fault_ = errc::bad_line_end;
        return true;
      }
      saw_bare_lf_ = saw_bare_lf_ || bare;
      end_line(bare ? feed : feed - 1, feed + 1);
    }
    return true;
  }

  [[nodiscard]] std::size_t limit() const noexcept { return limit_; }
  [[nodiscard]] errc fault() const noexcept { return fault_; }
  [[nodiscard]] bool saw_bare_lf() const noexcept { return saw_bare_lf_; }
  [[nodiscard]] bool has_first_line() const noexcept { return fields_ != 0; }
  /// The size of a complete head, with the blank lines around it.
  [[nodiscard]] std::size_t size() const noexcept { return scanned_; }

  /// As much of it as has come, without its line end.
  [[nodiscard]] std::string_view first_line(std::string_view input) const noexcept {
    return input.substr(first_, (has_first_line() ? first_end_ : limit_) - first_);
  }
  [[nodiscard]] std::string_view fields(std::string_view input) const noexcept {
    return input.substr(fields_, line_ - fields_);
  }

 private:
  void end_line(std::size_t text_end, std::size_t end) noexcept {
    const bool blank = text_end == line_;
    scanned_ = end;
    if (has_first_line()) {
      complete_ = blank;
    } else {
      first_end_ = text_end;
      (blank ? first_ : fields_) = end;
    }
    if (!complete_) line_ = end;
  }

  std::size_t limit_;
  std::size_t scanned_ = 0;
  // Where these begin.
  std::size_t line_ = 0;
  std::size_t first_ = 0;
  std::size_t fields_ = 0;
  std::size_t first_end_ = 0;
  bool takes_bare_lf_;
  bool saw_bare_lf_ = false;
  bool complete_ = false;
  errc fault_ = fine;
};

/// Reads `HTTP/1.x`. A later minor version counts as 1.1 (RFC 9110 2.5).
constexpr errc parse_version(std::string_view text, errc malformed, int& minor_version) noexcept {
  if (!skip(text, "HTTP/") || text.size() != 3 || !digits.has(text[0]) || text[1] != '.' ||
      !digits.has(text[2]))
    return malformed;
  minor_version = text[2] == '0' ? 0 : 1;
  return text[0] == '1' ? fine : errc::unsupported_version;
}

}  // namespace internal
}  // namespace rondo::http
