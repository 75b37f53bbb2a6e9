#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/escape.hpp>
#include <rondo/http/syntax.hpp>
#include <rondo/http/target.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http {

/// An http or https URL. Spaces and the like in its path and query are escaped, and its fragment is
/// dropped. Anything else that is wrong throws `error` (`errc::bad_url`).
class url {
 public:
  template <std::convertible_to<std::string_view> Text>
  url(const Text& text) {
    parse(text);
  }

  [[nodiscard]] bool is_secure() const noexcept { return secure_; }
  /// In lower case. An IPv6 address has no brackets.
  [[nodiscard]] const std::string& host() const noexcept { return host_; }
  [[nodiscard]] std::uint16_t port() const noexcept { return port_; }
  /// Not decoded.
  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] const std::string_view query_string() const noexcept {
    return std::string_view(query_).substr(query_.empty() ? 0 : 1);
  }

  /// The host, and the port unless that is the usual one.
  [[nodiscard]] std::string authority() const { return origin_.substr(origin_.find('/') + 2); }
  /// Such as `https://example.org:8443`.
  [[nodiscard]] std::string origin() const { return origin_; }
  /// The path and the query.
  [[nodiscard]] std::string target() const { return path_ + query_; }
  [[nodiscard]] std::string to_string() const { return origin() + target(); }

  /// With one more query parameter. Both parts may be any text.
  [[nodiscard]] url with_query(std::string_view name, std::string_view value) const {
    url longer = *this;
    if (query_ != "?") longer.query_ += query_.empty() ? '?' : '&';
    longer.query_ += percent_encode(name) + '=' + percent_encode(value);
    return longer;
  }

  /// Where a link or a Location leads from here (RFC 3986 5.2).
  [[nodiscard]] url resolve(std::string_view reference) const {
    const std::string rest(internal::take_until(reference, '#'));
    if (rest.empty()) return *this;
    url resolved = base_for(rest) + rest;
    resolved.path_ = remove_dot_segments(resolved.path_);
    return resolved;
  }

  bool operator==(const url&) const = default;

 private:
  [[nodiscard]] std::string scheme() const { return secure_ ? "https" : "http"; }
  [[nodiscard]] std::uint16_t usual_port() const noexcept { return secure_ ? 443 : 80; }

  void parse(std::string_view text) {
    const auto refuse = [whole = text](const char* why) {
      // What precedes an @ may be a password.
      throw error(errc::bad_url, internal::quote(whole.substr(whole.rfind('@') + 1)) + why);
    };
    if (!internal::value_chars.covers(text)) refuse(" has a control character");
    text = text.substr(0, text.find('#'));
    const std::string_view name = internal::take_until(text, ':');
    secure_ = internal::same_name(name, "https");
    if (!(secure_ || internal::same_name(name, "http")) || !internal::skip(text, "//"))
      refuse(" does not begin with http:// or https://");
    const std::string_view place = text.substr(0, text.find_first_of("/?"));
    text.remove_prefix(place.size());
    if (place.find('@') != internal::npos) refuse(" has credentials; set Authorization instead");
    const std::optional<internal::authority> parsed = internal::parse_authority(place);
    if (!parsed || parsed->host.empty()) refuse(" has no valid host and port");
    const bool bracketed = parsed->host.starts_with('[');
    host_ = internal::to_lower(bracketed ? parsed->host.substr(1, parsed->host.size() - 2)
                                         : parsed->host);
    port_ = parsed->port.value_or(usual_port());
    origin_.append(secure_ ? "https://" : "http://").append(bracketed ? '[' + host_ + ']' : host_);
    if (port_ != usual_port()) origin_.append(":").append(internal::numeral(port_));
    const std::string_view steps = text.substr(0, text.find('?'));
    path_ = steps.empty() ? "/" : internal::escape_strays(steps, internal::path_chars);
    query_ = internal::escape_strays(text.substr(steps.size()), internal::query_chars);
  }

  [[nodiscard]] std::string base_for(std::string_view reference) const {
    const std::size_t delimiter = reference.find_first_of(":/?");
    if (delimiter != internal::npos && reference[delimiter] == ':') return {};
    if (reference.starts_with("//")) return scheme() + ':';
    if (reference.starts_with('/')) return origin();
    if (reference.starts_with('?')) return origin() + path_;
    return origin() + path_.substr(0, path_.rfind('/') + 1);
  }

  static std::string remove_dot_segments(std::string_view steps) {
    std::string kept;
    while (internal::skip(steps, "/")) {
      const std::string_view segment = steps.substr(0, steps.find('/'));
      steps.remove_prefix(segment.size());
      if (segment == ".." && !kept.empty()) kept.erase(kept.rfind('/'));
      if (segment != "." && segment != "..")
        kept.append("/").append(segment);
      else if (steps.empty())
        kept += '/';
    }
    return kept;
  }

  bool secure_ = false;
  std::uint16_t port_ = 0;
  std::string host_;
  std::string origin_;
  std::string path_;
  /// With its `?`.
  std::string query_;
};

}  // namespace rondo::http
