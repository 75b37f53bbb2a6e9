#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// Frames as RFC 6455 5.2 draws them, written apart from the library's own.

namespace test {

/// A frame's first byte.
namespace op {
inline constexpr unsigned text = 0x81;
inline constexpr unsigned binary = 0x82;
inline constexpr unsigned close = 0x88;
inline constexpr unsigned ping = 0x89;
inline constexpr unsigned pong = 0x8a;
inline constexpr unsigned first_text = 0x01;
inline constexpr unsigned first_binary = 0x02;
inline constexpr unsigned middle = 0x00;
inline constexpr unsigned last = 0x80;
}  // namespace op

inline std::string frame_header(unsigned first, std::uint64_t size, bool masked) {
  std::string header{static_cast<char>(first),
                     static_cast<char>(size < 126 ? size : 126 + (size > 0xffff ? 1 : 0))};
  if (size >= 126)
    for (int shift = size > 0xffff ? 56 : 8; shift >= 0; shift -= 8)
      header += static_cast<char>(size >> shift);
  if (masked) header[1] = static_cast<char>(header[1] | 0x80);
  return masked ? header + "\x37\xfa\x21\x3d" : header;
}

inline std::string server_frame(unsigned first, std::string_view payload = {}) {
  return frame_header(first, payload.size(), false).append(payload);
}

inline std::string client_frame(unsigned first, std::string_view payload = {}) {
  std::string frame = frame_header(first, payload.size(), true);
  const std::string key = frame.substr(frame.size() - 4);
  for (std::size_t at = 0; at < payload.size(); ++at)
    frame += static_cast<char>(payload[at] ^ key[at % 4]);
  return frame;
}

inline std::string close_payload(int code, const std::string& reason = "") {
  return std::string{static_cast<char>(code >> 8), static_cast<char>(code)} + reason;
}

}  // namespace test
