#pragma once

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <rondo/http/wire.hpp>
#include <string_view>
#include <vector>

namespace rondo::http2::internal {

namespace wire = http::wire;

/// Fields to submit. It only refers to them; nghttp2 makes a copy, with names in lower case.
class field_list {
 public:
  field_list& clear() noexcept {
    fields_.clear();
    return *this;
  }

  field_list& add(std::string_view name, std::string_view value) {
    fields_.emplace_back() = {bytes_of(name), bytes_of(value), name.size(), value.size(),
                              NGHTTP2_NV_FLAG_NONE};
    return *this;
  }

  /// For a literal in lower case, which nghttp2 need not copy.
  field_list& add_known(std::string_view name, std::string_view value) {
    add(name, value).fields_.back().flags = NGHTTP2_NV_FLAG_NO_COPY_NAME;
    return *this;
  }

  /// All but those that HTTP/2 forbids (RFC 9113 8.2.2), and those that it states in its own way.
  field_list& add_all(http::headers_view fields) {
    constexpr std::array<std::string_view, 7> left_out{
        "connection", "keep-alive", "proxy-connection", "transfer-encoding",
        "upgrade",    "host",       "content-length"};
    for (const http::field each : fields) {
      const auto is_this = [&each](std::string_view name) {
        return wire::same_name(each.name, name);
      };
      if (std::ranges::none_of(left_out, is_this) && (!is_this("te") || each.value == "trailers"))
        add(each.name, each.value);
    }
    return *this;
  }

  [[nodiscard]] const nghttp2_nv* data() const noexcept { return fields_.data(); }
  [[nodiscard]] std::size_t size() const noexcept { return fields_.size(); }

 private:
  static std::uint8_t* bytes_of(std::string_view text) noexcept {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  }

  std::vector<nghttp2_nv> fields_;
};

}  // namespace rondo::http2::internal
