#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/base/utf8.hpp>
#include <rondo/http/memory_budget.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/websocket/wire.hpp>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace rondo::websocket::internal {

/// One whole frame as it goes on the wire. Any number of connections may queue it.
///
/// While it is the last that each of them has queued, and none has looked at it, a topic may
/// `extend` it with the frames that follow. It is then in that topic's list, until `seal`.
class frame final : public lowlevel::ref_counted, public lowlevel::list_hook<frame> {
 public:
  frame(role sender, opcode code, std::string_view payload) : code_(code) {
    std::array<char, 14> header{static_cast<char>(final_bit | static_cast<unsigned>(code))};
    std::size_t length = payload.size();
    int length_size = 0;
    if (length >= length_in_2_bytes) {
      length_size = length <= UINT16_MAX ? 2 : 8;
      length = length_size == 2 ? length_in_2_bytes : length_in_8_bytes;
    }
    header[1] = static_cast<char>(length | (sender == role::client ? mask_bit : 0));
    while (length_size-- > 0)
      header[header_size_++] =
          static_cast<char>(std::uint64_t{payload.size()} >> (8 * length_size));
    mask_key key{};
    if (sender == role::client)
      for (const char each : key = random_key()) header[header_size_++] = each;
    bytes_.reserve(header_size_ + payload.size());
    bytes_.append(header.data(), header_size_).append(payload);
    if (sender == role::client) apply_mask(std::span(bytes_).subspan(header_size_), key);
  }

  [[nodiscard]] std::string_view bytes() const noexcept { return bytes_; }

  void extend(const frame& next) {
    bytes_ += next.bytes_;
    if (share_ && !share_->resize(footprint(), true)) share_.reset();
  }

  void seal() noexcept { unlink(); }

  /// The same frame for a client to send. This one must be a server's, and not extended.
  [[nodiscard]] lowlevel::ref_ptr<frame> masked() {
    seal();
    return lowlevel::make_ref<frame>(role::client, code_, bytes().substr(header_size_));
  }

  /// Counts it against `budget`, once however many hold it. False if there is no room.
  [[nodiscard]] bool charge(http::memory_budget* budget) noexcept {
    if (!share_ && !share_.emplace(budget).resize(footprint(), true)) share_.reset();
    return share_.has_value();
  }

 private:
  [[nodiscard]] std::size_t footprint() const noexcept { return sizeof *this + bytes_.capacity(); }

  std::string bytes_;
  std::optional<http::memory_budget::share> share_;
  opcode code_;
  std::uint8_t header_size_ = 2;
};

using shared_frame = lowlevel::ref_ptr<frame>;

inline void require_utf8(std::string_view text, const char* what) {
  if (!is_utf8(text)) throw error(std::make_error_code(std::errc::illegal_byte_sequence), what);
}

inline shared_frame message_frame(role sender, message_type type, std::string_view data) {
  if (type == message_type::text) require_utf8(data, "send a WebSocket text that is not UTF-8");
  return lowlevel::make_ref<frame>(sender, opcode_of(type), data);
}

/// A reason that is too long is cut between two characters.
inline shared_frame close_frame(role sender, int code, std::string_view reason) {
  std::string payload;
  if (code != close_code::no_status) {
    reason = reason.substr(0, max_control_payload - 2);
    while (!is_utf8(reason)) reason.remove_suffix(1);
    payload.append({static_cast<char>(code >> 8), static_cast<char>(code)}).append(reason);
  }
  return lowlevel::make_ref<frame>(sender, opcode::close, payload);
}

}  // namespace rondo::websocket::internal
