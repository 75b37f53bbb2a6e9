#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <rondo/http/escape.hpp>
#include <rondo/http/headers.hpp>
#include <string>
#include <string_view>
#include <vector>

// What both ends of the opening handshake need (RFC 6455 4).

namespace rondo::websocket::internal {

inline constexpr std::string_view protocol_version = "13";

/// One step of SHA-1 (FIPS 180-4 6.1.2), for a block of 64 bytes.
inline void add_sha1_block(std::array<std::uint32_t, 5>& hash, std::string_view block) noexcept {
  std::array<std::uint32_t, 80> words{};
  for (std::size_t at = 0; at < 64; ++at)
    words[at / 4] = words[at / 4] << 8 | static_cast<unsigned char>(block[at]);
  for (std::size_t at = 16; at < 80; ++at)
    words[at] = std::rotl(words[at - 3] ^ words[at - 8] ^ words[at - 14] ^ words[at - 16], 1);
  std::array<std::uint32_t, 5> work = hash;
  for (std::size_t at = 0; at < 80; ++at) {
    const auto [a, b, c, d, e] = work;
    const std::array<std::uint32_t, 4> mixes{
        ((b & c) | (~b & d)) + 0x5a827999, (b ^ c ^ d) + 0x6ed9eba1,
        ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc, (b ^ c ^ d) + 0xca62c1d6};
    work = {std::rotl(a, 5) + mixes[at / 20] + e + words[at], a, std::rotl(b, 30), c, d};
  }
  for (std::size_t at = 0; at < hash.size(); ++at) hash[at] += work[at];
}

/// The handshake uses it as a checksum and not for security, so plain WebSocket need not link
/// OpenSSL.
inline std::string sha1(std::string text) {
  const std::uint64_t bits = 8 * std::uint64_t{text.size()};
  text += '\x80';
  while (text.size() % 64 != 56) text += '\0';
  for (int shift = 56; shift >= 0; shift -= 8) text += static_cast<char>(bits >> shift);
  std::array<std::uint32_t, 5> hash{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
  for (std::size_t at = 0; at < text.size(); at += 64)
    add_sha1_block(hash, std::string_view(text).substr(at, 64));
  std::string digest;
  for (const std::uint32_t word : hash)
    for (int shift = 24; shift >= 0; shift -= 8) digest += static_cast<char>(word >> shift);
  return digest;
}

/// The Sec-WebSocket-Accept for a Sec-WebSocket-Key.
inline std::string accept_value(std::string_view key) {
  return http::base64_encode(sha1(std::string(key) + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"));
}

inline constexpr std::string_view protocol_field = "Sec-WebSocket-Protocol";

/// The names in `options::protocols`.
inline std::vector<std::string> split_protocols(std::string_view list) {
  http::headers field;
  const std::vector<std::string_view> names =
      field.add(protocol_field, list).get_list(protocol_field);
  return {names.begin(), names.end()};
}

}  // namespace rondo::websocket::internal
