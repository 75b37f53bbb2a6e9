#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace rondo::websocket {

enum class message_type : std::uint8_t { text, binary };

struct message {
  message() noexcept = default;
  explicit message(std::string content, message_type kind = message_type::text) noexcept
      : data(std::move(content)), type(kind) {}

  [[nodiscard]] bool is_text() const noexcept { return type == message_type::text; }
  bool operator==(const message&) const = default;

  /// Valid UTF-8, if it is a text that was received.
  std::string data;
  message_type type = message_type::text;
};

/// Why a connection closes (RFC 6455 7.4). A program's own codes are 3000 to 4999.
namespace close_code {
inline constexpr int normal = 1000;
inline constexpr int going_away = 1001;
inline constexpr int protocol_error = 1002;
inline constexpr int unsupported_data = 1003;
/// These two are never sent: the peer's Close frame had no code, or there was none.
inline constexpr int no_status = 1005;
inline constexpr int abnormal = 1006;
inline constexpr int invalid_data = 1007;
inline constexpr int policy_violation = 1008;
inline constexpr int too_big = 1009;
inline constexpr int internal_error = 1011;
inline constexpr int try_again_later = 1013;
}  // namespace close_code

struct close_status {
  /// 0 while messages may still come.
  int code = 0;
  std::string reason{};
};

}  // namespace rondo::websocket
