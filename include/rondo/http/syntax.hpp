#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

// The small rules of RFC 9110 5.6 and RFC 3986, independent of the locale.

namespace rondo::http::internal {

inline constexpr std::size_t npos = std::string_view::npos;
inline constexpr std::string_view crlf = "\r\n";

class char_set {
 public:
  [[nodiscard]] constexpr char_set with(std::string_view members) const noexcept {
    char_set wider = *this;
    for (const char each : members) wider.members_[static_cast<unsigned char>(each)] = true;
    return wider;
  }
  [[nodiscard]] constexpr char_set with(std::size_t first, std::size_t last) const noexcept {
    char_set wider = *this;
    for (std::size_t each = first; each <= last; ++each) wider.members_[each] = true;
    return wider;
  }

  [[nodiscard]] constexpr bool has(char byte) const noexcept {
    return members_[static_cast<unsigned char>(byte)];
  }
  /// How many bytes at the front of `text` are members.
  [[nodiscard]] constexpr std::size_t span(std::string_view text) const noexcept {
    const char* at = text.begin();
    // Four at a time spares most of the checks for the end.
    for (; text.end() - at >= 4; at += 4) {
#pragma GCC unroll 4
      for (int step = 0; step < 4; ++step)
        if (!has(at[step])) return static_cast<std::size_t>(at + step - text.begin());
    }
    while (at != text.end() && has(*at)) ++at;
    return static_cast<std::size_t>(at - text.begin());
  }
  [[nodiscard]] constexpr bool covers(std::string_view text) const noexcept {
    return span(text) == text.size();
  }
  /// Removes the members at the front of `text`, and gives them.
  constexpr std::string_view take(std::string_view& text) const noexcept {
    const std::string_view taken(text.begin(), text.begin() + span(text));
    text.remove_prefix(taken.size());
    return taken;
  }

 private:
  std::array<bool, 256> members_{};
};

inline constexpr char_set blanks = char_set().with(" \t");
inline constexpr char_set digits = char_set().with('0', '9');
inline constexpr char_set hex_digits = digits.with("abcdefABCDEF");
inline constexpr char_set alphanumerics = digits.with('a', 'z').with('A', 'Z');
inline constexpr char_set token_chars = alphanumerics.with("!#$%&'*+-.^_`|~");
inline constexpr char_set value_chars = blanks.with(0x21, 0x7e).with(0x80, 0xff);
inline constexpr char_set unreserved = alphanumerics.with("-._~");
inline constexpr char_set host_chars = unreserved.with("!$&'()*+,;=");
// The last few of each are not in RFC 3986, but browsers send them unescaped.
inline constexpr char_set path_chars = host_chars.with(":@/").with("[]|^");
inline constexpr char_set query_chars = path_chars.with("?").with("{}`\\");

// What a server takes in a target. Clients send all of these unescaped, and none of them can end a
// line.
inline constexpr char_set received_path_chars = path_chars.with("\"<>\\`{}");
inline constexpr char_set received_query_chars = received_path_chars.with("?%").with(0x80, 0xff);

/// `value_chars.take(text)`, eight bytes at a time, since values are most of a head.
inline std::string_view take_value_chars(std::string_view& text) noexcept {
  constexpr std::uint64_t ones = 0x0101010101010101;
  std::size_t count = 0;
  for (std::uint64_t word = 0;
       std::endian::native == std::endian::little && count + 8 <= text.size();) {
    std::memcpy(&word, text.data() + count, 8);
    // Each byte that is under 0x20, or is 0x7f, gets its top bit set.
    const std::uint64_t low = word & (0x7f * ones);
    const std::uint64_t controls = (~(low + 0x60 * ones) | (low + ones)) & ~word & (0x80 * ones);
    count += static_cast<std::size_t>(std::countr_zero(controls)) / 8;
    if (controls != 0) break;
  }
  while (count < text.size() && value_chars.has(text[count])) ++count;
  const std::string_view taken(text.begin(), text.begin() + count);
  text.remove_prefix(count);
  return taken;
}

constexpr bool is_token(std::string_view text) noexcept {
  return !text.empty() && token_chars.covers(text);
}

constexpr char to_lower(char byte) noexcept {
  return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
}

inline std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& each : lower) each = to_lower(each);
  return lower;
}

/// Equality without regard to case.
constexpr bool same_name(std::string_view a, std::string_view b) noexcept {
  if (a.size() != b.size()) return false;
  for (std::size_t at = 0; at < a.size(); ++at)
    if (a[at] != b[at] && to_lower(a[at]) != to_lower(b[at])) return false;
  return true;
}

/// Alphabetical order without regard to case.
constexpr bool name_less(std::string_view a, std::string_view b) noexcept {
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(),
                                      [](char x, char y) { return to_lower(x) < to_lower(y); });
}

/// `same_name` for a field's name and a constant of small letters and dashes. Among the characters
/// of a token, setting bit 5 makes those only of the same letter or dash.
template <std::size_t Size>
[[gnu::always_inline]] inline bool is_named(std::string_view token,
                                            const char (&lower)[Size]) noexcept {
  using word = std::conditional_t<(Size > 8), std::uint64_t, std::uint32_t>;
  static_assert(Size > sizeof(word));
  if (token.size() != Size - 1) return false;
#pragma GCC unroll 4
  for (std::size_t next = 0; next < Size - 1; next += sizeof(word)) {
    // The last word overlaps the one before.
    const std::size_t at = std::min(next, Size - 1 - sizeof(word));
    std::array<word, 2> words;
    std::memcpy(&words[0], token.data() + at, sizeof(word));
    std::memcpy(&words[1], lower + at, sizeof(word));
    if ((words[0] | static_cast<word>(0x2020'2020'2020'2020)) != words[1]) return false;
  }
  return true;
}

constexpr std::string_view trim(std::string_view text) noexcept {
  while (!text.empty() && blanks.has(text.front())) text.remove_prefix(1);
  while (!text.empty() && blanks.has(text.back())) text.remove_suffix(1);
  return text;
}

/// `line` without a final LF or CRLF.
constexpr std::string_view without_line_end(std::string_view line) noexcept {
  if (line.ends_with('\n')) line.remove_suffix(line.ends_with(crlf) ? 2 : 1);
  return line;
}

/// Removes `prefix` from the front of `text`, if it is there.
[[gnu::always_inline]] constexpr bool skip(std::string_view& text,
                                           std::string_view prefix) noexcept {
  if (text.size() < prefix.size() ||
      std::char_traits<char>::compare(text.begin(), prefix.begin(), prefix.size()) != 0)
    return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Removes and gives what comes before the first `separator`, which goes too; or all of `text`.
constexpr std::string_view take_until(std::string_view& text, char separator) noexcept {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

/// Removes and gives the next member of a list with commas; empty once there is none.
constexpr std::string_view take_member(std::string_view& list) noexcept {
  std::string_view member;
  while (member.empty() && !list.empty()) member = trim(take_until(list, ','));
  return member;
}

/// Removes a quoted string from the front of `text`. False if there is no whole one.
constexpr bool skip_quoted(std::string_view& text) noexcept {
  if (!skip(text, "\"")) return false;
  while (!skip(text, "\"")) {
    skip(text, "\\");
    if (text.empty() || !value_chars.has(text.front())) return false;
    text.remove_prefix(1);
  }
  return true;
}

/// All of `text` as a number below 2^63, with no sign or space. `base` is 10 or 16.
inline std::optional<std::uint64_t> to_count(std::string_view text, int base = 10) noexcept {
  std::uint64_t count = 0;
  const char_set& allowed = base == 16 ? hex_digits : digits;
  const auto radix = static_cast<std::uint64_t>(base);
  for (const char each : text) {
    if (!allowed.has(each) || count > INT64_MAX / radix) return std::nullopt;
    count = count * radix + static_cast<std::uint64_t>((each & 0xf) + (each > '9' ? 9 : 0));
  }
  if (count > INT64_MAX) return std::nullopt;
  return text.empty() ? std::nullopt : std::optional(count);
}

/// A number as text, without allocating.
class numeral {
 public:
  explicit numeral(std::uint64_t number, int base = 10) noexcept
      : size_(static_cast<std::size_t>(std::to_chars(text_.begin(), text_.end(), number, base).ptr -
                                       text_.data())) {}
  operator std::string_view() const noexcept { return {text_.data(), size_}; }

 private:
  std::array<char, 20> text_;
  std::size_t size_;
};

constexpr bool starts_with_escape(std::string_view text) noexcept {
  return text.size() >= 3 && text[0] == '%' && hex_digits.has(text[1]) && hex_digits.has(text[2]);
}

/// Removes and gives the members of `plain`, and the `%XX` escapes, at the front of `text`.
constexpr std::string_view take_escaped(std::string_view& text, const char_set& plain) noexcept {
  const std::string_view whole = text;
  for (plain.take(text); starts_with_escape(text); plain.take(text)) text.remove_prefix(3);
  return {whole.data(), whole.size() - text.size()};
}

/// Removes and gives the first byte of `text`, or the one that its first escape stands for.
inline char take_decoded(std::string_view& text) noexcept {
  const bool escaped = starts_with_escape(text);
  const char byte = escaped ? static_cast<char>(*to_count(text.substr(1, 2), 16)) : text.front();
  text.remove_prefix(escaped ? 3 : 1);
  return byte;
}

/// Writes the bytes that are not in `plain` as `\xNN`.
inline std::string hex_escape(const char_set& plain, std::string_view text) {
  std::string shown;
  for (const char each : text) {
    const auto byte = static_cast<unsigned char>(each);
    if (plain.has(each))
      shown += each;
    else
      shown.append(byte < 0x10 ? "\\x0" : "\\x").append(numeral(byte, 16));
  }
  return shown;
}

/// The start of `text` in quotes, fit for one line of a log.
[[gnu::cold]] inline std::string quote(std::string_view text) {
  constexpr std::size_t most = 80;
  static constexpr char_set printable = char_set().with(' ', '~');
  return '"' + hex_escape(printable, text.substr(0, most)) + (text.size() > most ? "...\"" : "\"");
}

}  // namespace rondo::http::internal
