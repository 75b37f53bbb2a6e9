#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/base/utf8.hpp>
#include <rondo/websocket/message.hpp>
#include <rondo/websocket/wire.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::websocket {

/// Turns frames into messages, strictly to RFC 6455 with no extensions. It does no I/O, and its
/// memory follows the bytes that have come and not those that were announced.
class frame_parser {
 public:
  enum class event : std::uint8_t {
    /// What is left of the input is the start of a header or a control frame. Give it again with
    /// more.
    need_input,
    /// It is given again until `take_message`.
    message,
    /// A frame has ended, and its message has not.
    fragment,
    ping,
    pong,
    /// After these two the parser is spent.
    close,
    failed,
  };

  /// `own` is the role of the end that receives.
  frame_parser(role own, std::size_t max_message) noexcept
      : max_message_(max_message), role_(own) {}

  /// Consumes from the front of `input`, up to the next event. A ping or a pong leaves its payload
  /// in `details.reason`, a close its code and reason, and a failure the code and the cause to
  /// send.
  event parse(std::string_view& input, close_status& details) {
    if (has_message_) return event::message;
    if (!is_in_payload_)
      if (const std::optional<event> found = begin_frame(input, details)) return *found;
    if (!add_payload(input))
      return fail(details, close_code::invalid_data, "A text message is not UTF-8");
    if (is_in_payload_) return event::need_input;
    return has_message_ ? event::message : event::fragment;
  }

  [[nodiscard]] bool has_message() const noexcept { return has_message_; }

  [[nodiscard]] message take_message() noexcept {
    has_message_ = is_in_message_ = false;
    return message(std::move(data_), type_);
  }

  /// The bytes of a message that it holds.
  [[nodiscard]] std::size_t held() const noexcept { return is_in_message_ ? data_.size() : 0; }

 private:
  using opcode = internal::opcode;

  static event fail(close_status& details, int code, const char* cause) {
    details = {code, cause};
    return event::failed;
  }

  static std::uint64_t big_endian(std::string_view bytes) noexcept {
    std::uint64_t number = 0;
    for (const char each : bytes) number = number << 8 | static_cast<unsigned char>(each);
    return number;
  }

  // Null if a frame may begin with these two bytes.
  [[nodiscard]] const char* fault_in(unsigned first, unsigned second) const noexcept {
    if ((first & 0x70) != 0) return "A reserved bit is set";
    if (((second & internal::mask_bit) != 0) != (role_ == role::server))
      return role_ == role::server ? "A client's frame is not masked"
                                   : "A server's frame is masked";
    switch (static_cast<opcode>(first & 0x0f)) {
      case opcode::continuation:
        return is_in_message_ ? nullptr : "A continuation frame has no message";
      case opcode::text:
      case opcode::binary:
        return is_in_message_ ? "A message began before the last had ended" : nullptr;
      case opcode::close:
      case opcode::ping:
      case opcode::pong:
        if ((first & internal::final_bit) == 0) return "A control frame is fragmented";
        return (second & 0x7f) > internal::max_control_payload ? "A control frame is over 125 bytes"
                                                               : nullptr;
    }
    return "Unknown opcode";
  }

  // Nothing if a data frame's payload follows.
  std::optional<event> begin_frame(std::string_view& input, close_status& details) {
    if (input.size() < 2) return event::need_input;
    const unsigned first = static_cast<unsigned char>(input[0]);
    const unsigned second = static_cast<unsigned char>(input[1]);
    if (const char* const fault = fault_in(first, second))
      return fail(details, close_code::protocol_error, fault);
    std::uint64_t length = second & 0x7f;
    std::size_t length_size = length == internal::length_in_2_bytes ? 2 : 0;
    if (length == internal::length_in_8_bytes) length_size = 8;
    const std::size_t size = 2 + length_size + (role_ == role::server ? key_.size() : 0);
    if (input.size() < size) return event::need_input;
    if (length_size > 0) length = big_endian(input.substr(2, length_size));
    if (role_ == role::server)
      std::copy_n(input.data() + 2 + length_size, key_.size(), key_.data());
    const auto code = static_cast<opcode>(first & 0x0f);
    if (code >= opcode::close) {
      if (input.size() < size + length) return event::need_input;
      details.reason = input.substr(size, length);
      input.remove_prefix(size + length);
      return read_control(code, details);
    }
    if (length > INT64_MAX)
      return fail(details, close_code::protocol_error, "A frame's length has its top bit set");
    if (length > max_message_ - held())
      return fail(details, close_code::too_big, "The message is too large");
    input.remove_prefix(size);
    if (code != opcode::continuation) {
      type_ = code == opcode::text ? message_type::text : message_type::binary;
      data_.clear();
    }
    remaining_ = length;
    is_final_ = (first & internal::final_bit) != 0;
    is_in_message_ = is_in_payload_ = true;
    return std::nullopt;
  }

  event read_control(opcode code, close_status& details) {
    std::string& payload = details.reason;
    if (role_ == role::server) internal::apply_mask(payload, key_);
    if (code != opcode::close) return code == opcode::ping ? event::ping : event::pong;
    details.code = close_code::no_status;
    if (payload.empty()) return event::close;
    details.code = static_cast<int>(big_endian(std::string_view(payload).substr(0, 2)));
    if (payload.size() == 1 || !internal::is_valid_close_code(details.code))
      return fail(details, close_code::protocol_error, "Invalid close code");
    payload.erase(0, 2);
    return is_utf8(payload)
               ? event::close
               : fail(details, close_code::invalid_data, "A close reason is not UTF-8");
  }

  // False if it is text, and not UTF-8.
  bool add_payload(std::string_view& input) {
    const std::string_view piece =
        input.substr(0, std::min<std::uint64_t>(remaining_, input.size()));
    const std::size_t before = data_.size();
    // A few large steps copy less than doubling, and pages that are not yet written cost nothing.
    if (before + piece.size() > data_.capacity() && piece.size() < remaining_)
      data_.reserve(std::min<std::uint64_t>(before + remaining_, 8 * (before + piece.size())));
    data_.append(piece);
    input.remove_prefix(piece.size());
    remaining_ -= piece.size();
    if (role_ == role::server) internal::apply_mask(std::span(data_).subspan(before), key_);
    is_in_payload_ = remaining_ > 0;
    has_message_ = is_final_ && !is_in_payload_;
    if (type_ == message_type::binary) return true;
    return utf8_.add(std::string_view(data_).substr(before)) && (!has_message_ || utf8_.is_whole());
  }

  std::string data_;
  std::size_t max_message_;
  /// Of the current frame's payload.
  std::uint64_t remaining_ = 0;
  internal::mask_key key_{};
  utf8_checker utf8_;
  role role_;
  message_type type_ = message_type::text;
  bool is_in_message_ = false;
  bool is_in_payload_ = false;
  bool is_final_ = false;
  bool has_message_ = false;
};

}  // namespace rondo::websocket
