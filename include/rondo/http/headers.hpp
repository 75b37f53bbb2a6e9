#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/syntax.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo::http {

struct field {
  std::string_view name;
  std::string_view value;
};

namespace internal {

/// Removes a field and its CRLF from the front of `lines`; nothing if it is malformed.
inline std::optional<field> take_field(std::string_view& lines) noexcept {
  const std::string_view name = token_chars.take(lines);
  if (name.empty() || !skip(lines, ":")) return std::nullopt;
  const std::string_view value = take_value_chars(lines);
  if (!skip(lines, crlf)) return std::nullopt;
  return field{name, trim(value)};
}

/// Removes the lines up to and with the next field called `name`, and gives that one's line.
inline std::string_view take_line_of(std::string_view& lines, std::string_view name) noexcept {
  while (lines.size() > name.size()) {
    const std::string_view line = lines.substr(0, std::min(lines.find('\n'), lines.size() - 1) + 1);
    lines.remove_prefix(line.size());
    if (line.size() > name.size() && line[name.size()] == ':' &&
        same_name(line.substr(0, name.size()), name))
      return line;
  }
  return {};
}

/// The same, but it gives the value.
inline std::optional<std::string_view> take_value_of(std::string_view& lines,
                                                     std::string_view name) noexcept {
  const std::string_view line = take_line_of(lines, name);
  if (line.empty()) return std::nullopt;
  return trim(without_line_end(line.substr(name.size() + 1)));
}

/// Fields are kept as they are on the wire, so reading needs no index and writing is one copy.
class field_iterator {
 public:
  using value_type = field;
  using difference_type = std::ptrdiff_t;

  field_iterator() noexcept = default;
  explicit field_iterator(std::string_view lines) noexcept : rest_(lines) { ++*this; }

  field operator*() const noexcept { return current_; }
  field_iterator& operator++() noexcept {
    std::string_view line = take_until(rest_, '\r');
    skip(rest_, "\n");
    current_.name = take_until(line, ':');
    current_.value = trim(line);
    return *this;
  }
  void operator++(int) noexcept { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const noexcept { return current_.name.empty(); }

 private:
  std::string_view rest_;
  field current_;
};

/// What `headers` and `headers_view` share. Names match without regard to case.
template <class Self>
class field_lookup {
 public:
  [[nodiscard]] field_iterator begin() const noexcept { return field_iterator(self().text()); }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }
  [[nodiscard]] bool empty() const noexcept { return begin() == end(); }

  /// The value of the first field of that name.
  [[nodiscard]] std::optional<std::string_view> get(std::string_view name) const noexcept {
    std::string_view rest = lines_for(name);
    return take_value_of(rest, name);
  }

  [[nodiscard]] std::vector<std::string_view> get_all(std::string_view name) const {
    std::vector<std::string_view> values;
    std::string_view rest = lines_for(name);
    while (const auto value = take_value_of(rest, name)) values.push_back(*value);
    return values;
  }

  [[nodiscard]] bool contains(std::string_view name) const noexcept {
    return get(name).has_value();
  }

  /// The members of the lists, with commas, in all the fields of that name.
  [[nodiscard]] std::vector<std::string_view> get_list(std::string_view name) const {
    std::vector<std::string_view> members;
    for (std::string_view list : get_all(name))
      for (auto member = take_member(list); !member.empty(); member = take_member(list))
        members.push_back(member);
    return members;
  }

  /// Whether a field of that name has `token` in its list, as `Connection` may have `close`.
  [[nodiscard]] bool has_token(std::string_view name, std::string_view token) const noexcept {
    std::string_view rest = lines_for(name);
    while (auto list = take_value_of(rest, name))
      while (!list->empty())
        if (same_name(take_member(*list), token)) return true;
    return false;
  }

 private:
  friend Self;
  field_lookup() noexcept = default;

  [[nodiscard]] const Self& self() const noexcept { return static_cast<const Self&>(*this); }

  [[nodiscard]] std::string_view lines_for(std::string_view name) const noexcept {
    return self().may_have(name) ? self().text() : std::string_view();
  }
};

}  // namespace internal

/// The fields of a message that was received, in order. It refers to the message's bytes.
class headers_view : public internal::field_lookup<headers_view> {
 public:
  headers_view() noexcept = default;
  /// `lines` are fields, each ending in CRLF.
  explicit headers_view(std::string_view lines) noexcept : lines_(lines) {}

  [[nodiscard]] std::string_view text() const noexcept { return lines_; }

 private:
  friend field_lookup;

  static bool may_have(std::string_view /*name*/) noexcept { return true; }

  std::string_view lines_;
};

/// Fields to send, in order. A name that is no token, or a value with CR, LF, NUL or another
/// control character but tab, throws `error` (`errc::bad_field`) and changes nothing.
class headers : public internal::field_lookup<headers> {
 public:
  headers() noexcept = default;
  explicit headers(headers_view fields) {
    for (const field each : fields) add(each.name, each.value);
  }
  headers(const headers& other)
      : field_lookup(),
        lines_(other.lines_.view()),
        static_line_(other.static_line_),
        names_(other.names_) {}
  headers(headers&&) noexcept = default;
  headers& operator=(headers other) noexcept {
    lines_ = std::move(other.lines_);
    static_line_ = other.static_line_;
    names_ = other.names_;
    return *this;
  }
  ~headers() = default;

  /// Adds a field, beside any of the same name.
  headers& add(std::string_view name, std::string_view value) {
    std::string_view unchecked = value;
    internal::take_value_chars(unchecked);
    if (!internal::is_token(name) || !unchecked.empty())
      throw error(errc::bad_field, "set the header " + internal::quote(name));
    // The value may be one of this object's own, which growing would free.
    if (!lines_.empty() && !(lies_outside(name) && lies_outside(value)))
      return add(std::string(name), std::string(value));
    return add_checked({name, internal::trim(value)});
  }

  /// Replaces all fields of that name.
  headers& set(std::string_view name, std::string_view value) {
    if (!contains(name)) return add(name, value);
    return *this = std::move(without(name).add(name, value));
  }

  /// `add` for the fields that a message has several of, such as Set-Cookie, and `set` for the
  /// rest.
  headers& merge(std::string_view name, std::string_view value) {
    for (const std::string_view repeatable : {"Set-Cookie", "Link", "Vary", "Via", "Server-Timing",
                                              "WWW-Authenticate", "Proxy-Authenticate"})
      if (internal::same_name(name, repeatable)) return add(name, value);
    return set(name, value);
  }

  headers& erase(std::string_view name) {
    if (contains(name)) *this = without(name);
    return *this;
  }

  [[nodiscard]] std::string_view text() const noexcept {
    return lines_.empty() && static_line_ != nullptr ? *static_line_ : lines_.view();
  }
  operator headers_view() const noexcept { return headers_view(text()); }

  /// Whether nothing was added to what `response::text` and its like begin with.
  [[nodiscard]] bool is_untouched() const noexcept { return lines_.empty(); }

 private:
  friend class response;
  friend class response_parser;
  friend field_lookup;
  friend headers end_to_end(headers_view fields);

  /// Room for this much spares most heads any growing.
  static constexpr std::size_t usual_size = 384;

  static constexpr std::uint64_t bit_for(std::string_view name) noexcept {
    if (name.empty()) return 0;
    const auto letter = [](char each) { return static_cast<std::size_t>(each & 0x1f); };
    return std::uint64_t{1} << ((letter(name.front()) + 3 * letter(name.back()) + 7 * name.size()) %
                                64);
  }

  [[nodiscard]] bool may_have(std::string_view name) const noexcept {
    return ((names_ | bit_for("Content-Type")) & bit_for(name)) != 0;
  }

  headers& add_checked(field added) {
    if (lines_.empty()) static_cast<void>(lines_.prepare(usual_size));
    lines_.append_all(lines_.empty() ? text() : std::string_view(), added.name, ": ", added.value,
                      internal::crlf);
    names_ |= bit_for(added.name);
    return *this;
  }

  [[nodiscard]] bool lies_outside(std::string_view part) const noexcept {
    return std::less()(part.data(), lines_.begin()) || !std::less()(part.data(), lines_.end());
  }

  [[nodiscard]] headers without(std::string_view name) const {
    headers kept;
    kept.names_ = names_;
    static_cast<void>(kept.lines_.prepare(std::max(text().size(), usual_size)));
    for (std::string_view rest = text(); !rest.empty();) {
      const std::string_view before = rest;
      const std::string_view dropped = internal::take_line_of(rest, name);
      kept.lines_.append(before.substr(
          0, dropped.empty() ? before.size() : before.size() - rest.size() - dropped.size()));
      if (dropped.empty()) break;
    }
    return kept;
  }

  buffer lines_;
  /// Stands for `lines_` while that is empty. Most responses have a constant Content-Type, and no
  /// more.
  const std::string_view* static_line_ = nullptr;
  /// A Bloom filter of the names in `lines_`, since most lookups are for a field that is not there.
  std::uint64_t names_ = 0;
};

/// The fields that a proxy passes on: all but those about one connection (RFC 9110 7.6.1).
[[nodiscard]] inline headers end_to_end(headers_view fields) {
  constexpr std::array<std::string_view, 8> always{
      "Connection",          "Keep-Alive",       "Proxy-Authenticate", "TE",
      "Proxy-Authorization", "Proxy-Connection", "Transfer-Encoding",  "Upgrade"};
  // Sorted, since a head may list thousands of names and have thousands of fields.
  std::vector<std::string_view> listed = fields.get_list("Connection");
  std::sort(listed.begin(), listed.end(), internal::name_less);
  headers kept;
  const auto is_passed_on = [&](std::string_view name) {
    const auto is_this = [name](std::string_view other) {
      return internal::same_name(name, other);
    };
    return std::ranges::none_of(always, is_this) &&
           (listed.empty() ||
            !std::binary_search(listed.begin(), listed.end(), name, internal::name_less));
  };
  // `take_field` checks a line as it splits it. It stops at any that `add` must refuse or mend.
  std::string_view rest = fields.text();
  for (std::string_view after = rest; const auto next = internal::take_field(after); rest = after)
    if (is_passed_on(next->name)) kept.add_checked(*next);
  for (const field each : headers_view(rest))
    if (is_passed_on(each.name)) kept.add(each.name, each.value);
  return kept;
}

}  // namespace rondo::http
