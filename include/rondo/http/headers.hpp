#pragma once

#include <cstddef>
#include <functional>
#include <iterator>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/syntax.hpp>
#include <set>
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
  [[nodiscard]] field_iterator begin() const noexcept {
    return field_iterator(static_cast<const Self&>(*this).text());
  }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }
  [[nodiscard]] bool empty() const noexcept { return begin() == end(); }

  /// The value of the first field of that name.
  [[nodiscard]] std::optional<std::string_view> get(std::string_view name) const noexcept {
    for (const field each : *this)
      if (same_name(each.name, name)) return each.value;
    return std::nullopt;
  }

  [[nodiscard]] std::vector<std::string_view> get_all(std::string_view name) const {
    std::vector<std::string_view> values;
    for (const field each : *this)
      if (same_name(each.name, name)) values.push_back(each.value);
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
    for (field each : *this)
      while (!each.value.empty() && same_name(each.name, name))
        if (same_name(take_member(each.value), token)) return true;
    return false;
  }

 private:
  friend Self;
  field_lookup() noexcept = default;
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
      : field_lookup(), lines_(other.lines_.view()), static_line_(other.static_line_) {}
  headers(headers&&) noexcept = default;
  headers& operator=(headers other) noexcept {
    lines_ = std::move(other.lines_);
    static_line_ = other.static_line_;
    return *this;
  }
  ~headers() = default;

  /// Adds a field, beside any of the same name.
  headers& add(std::string_view name, std::string_view value) {
    if (!internal::is_token(name) || !internal::value_chars.covers(value))
      throw error(errc::bad_field, "set the header " + internal::quote(name));
    // The value may be one of this object's own, which growing would free.
    if (!lines_.empty() && !(lies_outside(name) && lies_outside(value)))
      return add(std::string(name), std::string(value));
    lines_.append_all(lines_.empty() ? text() : std::string_view(), name, ": ",
                      internal::trim(value), internal::crlf);
    return *this;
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

  [[nodiscard]] bool lies_outside(std::string_view part) const noexcept {
    return std::less()(part.data(), lines_.begin()) || !std::less()(part.data(), lines_.end());
  }

  [[nodiscard]] headers without(std::string_view name) const {
    headers kept;
    for (const field each : *this)
      if (!internal::same_name(each.name, name)) kept.add(each.name, each.value);
    return kept;
  }

  buffer lines_;
  /// Stands for `lines_` while that is empty. Most responses have one constant field, and no more.
  const std::string_view* static_line_ = nullptr;
};

/// The fields that a proxy passes on: all but those about one connection (RFC 9110 7.6.1).
[[nodiscard]] inline headers end_to_end(headers_view fields) {
  std::set<std::string> dropped{
      "connection",          "keep-alive",       "proxy-authenticate", "te",
      "proxy-authorization", "proxy-connection", "transfer-encoding",  "upgrade"};
  for (const std::string_view name : fields.get_list("Connection"))
    dropped.insert(internal::to_lower(name));
  headers kept;
  for (const field each : fields)
    if (!dropped.contains(internal::to_lower(each.name))) kept.add(each.name, each.value);
  return kept;
}

}  // namespace rondo::http
