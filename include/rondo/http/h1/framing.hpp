#pragma once

#include <cstdint>
#include <optional>
#include <rondo/http/declared_length.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/syntax.hpp>
#include <string_view>

namespace rondo::http {

/// How the end of a body is known.
struct framing {
  enum class kind : std::uint8_t { sized, chunked, until_close };

  kind by = kind::sized;
  /// Of a sized body.
  std::uint64_t length = 0;
  /// Chunks may be padded with blanks, and their lines may end in a bare LF, as in a response.
  bool lenient = false;
};

namespace internal {

/// The value of an `errc` that is no error.
inline constexpr errc fine{};

/// Gathers what a head's fields say about its body and its connection (RFC 9112 6 and 9.3).
class framing_fields {
 public:
  void note(field each) noexcept {
    if (is_named(each.name, "content-length")) {
      const bool repeated = length_.has_value();
      length_ = to_count(each.value);
      bad_length_ = bad_length_ || repeated || !length_;
    } else if (is_named(each.name, "transfer-encoding")) {
      coded_ = true;
      while (!each.value.empty()) note_coding(take_member(each.value));
    } else if (is_named(each.name, "connection")) {
      while (!each.value.empty()) note_option(take_member(each.value));
    }
  }

  /// Leaves `body` as it is if no field speaks of it.
  [[nodiscard]] errc settle(int minor_version, framing& body) const noexcept {
    if (bad_length_) return errc::bad_length;
    if (length_) body = {framing::kind::sized, *length_};
    if (!coded_) return fine;
    if (length_ || minor_version == 0 || !chunked_ || coded_after_chunked_)
      return errc::bad_framing;
    body = {framing::kind::chunked};
    return other_coding_ ? errc::unsupported_coding : fine;
  }

  [[nodiscard]] bool keep_alive(int minor_version) const noexcept {
    return !close_ && (minor_version > 0 || keep_alive_);
  }
  [[nodiscard]] bool upgrade() const noexcept { return upgrade_; }

 private:
  void note_coding(std::string_view coding) noexcept {
    if (coding.empty()) return;
    coded_after_chunked_ = chunked_;
    (same_name(coding, "chunked") ? chunked_ : other_coding_) = true;
  }

  void note_option(std::string_view option) noexcept {
    close_ = close_ || same_name(option, "close");
    keep_alive_ = keep_alive_ || same_name(option, "keep-alive");
    upgrade_ = upgrade_ || same_name(option, "upgrade");
  }

  std::optional<std::uint64_t> length_;
  bool bad_length_ = false;
  bool coded_ = false;
  bool chunked_ = false;
  bool other_coding_ = false;
  bool coded_after_chunked_ = false;
  bool close_ = false;
  bool keep_alive_ = false;
  bool upgrade_ = false;
};

}  // namespace internal
}  // namespace rondo::http
