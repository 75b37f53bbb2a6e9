#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <rondo/base/entropy.hpp>
#include <rondo/base/error.hpp>
#include <rondo/websocket/message.hpp>
#include <span>
#include <system_error>

// What reading and writing frames share (RFC 6455 5.2).

namespace rondo::websocket {

/// Which end of a connection this is. Only a client masks its frames.
enum class role : std::uint8_t { server, client };

namespace internal {

enum class opcode : std::uint8_t {
  continuation = 0,
  text = 1,
  binary = 2,
  close = 8,
  ping = 9,
  pong = 10
};

inline constexpr unsigned final_bit = 0x80;
inline constexpr unsigned mask_bit = 0x80;
/// These lengths stand for one that follows.
inline constexpr unsigned length_in_2_bytes = 126;
inline constexpr unsigned length_in_8_bytes = 127;
inline constexpr std::size_t max_control_payload = 125;

using mask_key = std::array<char, 4>;

/// Masks or unmasks `bytes`, and turns `key` so that it fits the bytes that follow.
inline void apply_mask(std::span<char> bytes, mask_key& key) noexcept {
  using lanes = std::uint32_t __attribute__((vector_size(16)));
  std::uint32_t word = 0;
  std::memcpy(&word, key.data(), sizeof word);
  std::size_t at = 0;
#pragma GCC unroll 4
  for (lanes block; at + sizeof block <= bytes.size(); at += sizeof block) {
    std::memcpy(&block, bytes.data() + at, sizeof block);
    block ^= word;
    std::memcpy(bytes.data() + at, &block, sizeof block);
  }
  for (; at < bytes.size(); ++at) bytes[at] = static_cast<char>(bytes[at] ^ key[at % 4]);
  key = {key[at % 4], key[(at + 1) % 4], key[(at + 2) % 4], key[(at + 3) % 4]};
}

/// From the kernel, 64 keys to a call.
inline mask_key random_key() {
  thread_local std::array<mask_key, 64> keys;
  thread_local std::size_t left = 0;
  if (is_simulated()) {
    mask_key seeded;
    fill_random(seeded);
    return seeded;
  }
  if (left == 0) {
    fill_random({keys.data(), sizeof keys});
    left = keys.size();
  }
  return keys[--left];
}

/// Whether a Close frame may carry it (RFC 6455 7.4, and the IANA registry).
constexpr bool is_valid_close_code(int code) noexcept {
  return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
         (code >= 3000 && code <= 4999);
}

constexpr opcode opcode_of(message_type type) noexcept {
  return type == message_type::text ? opcode::text : opcode::binary;
}

}  // namespace internal
}  // namespace rondo::websocket
