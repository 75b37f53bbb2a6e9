#include <algorithm>
#include <array>
#include <bit>
#include <rondo/websocket/frame.hpp>
#include <rondo/websocket/frame_parser.hpp>
#include <rondo/websocket/handshake.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/data.hpp"
#include "support/test.hpp"
#include "support/websocket.hpp"

namespace {

namespace websocket = rondo::websocket;
namespace op = test::op;
using test::client_frame;
using test::close_payload;
using test::trace;
using event = websocket::frame_parser::event;

trace events_in_pieces(std::string_view wire, websocket::role own, std::size_t piece) {
  websocket::frame_parser parser(own, 100'000);
  trace seen;
  std::string held;
  while (true) {
    std::string_view rest = held;
    websocket::close_status details;
    const event found = parser.parse(rest, details);
    held.erase(0, held.size() - rest.size());
    if (found == event::fragment) continue;
    if (found == event::message) {
      const websocket::message whole = parser.take_message();
      seen.push_back((whole.is_text() ? "text " : "binary ") + whole.data);
    } else if (found == event::ping || found == event::pong) {
      seen.push_back((found == event::ping ? "ping " : "pong ") + details.reason);
    } else if (found != event::need_input) {
      seen.push_back((found == event::close ? "close " : "fail ") + std::to_string(details.code) +
                     ' ' + details.reason);
      return seen;
    } else if (wire.empty()) {
      return seen;
    } else {
      held += wire.substr(0, piece);
      wire.remove_prefix(std::min(piece, wire.size()));
    }
  }
}

/// What a parser finds, which must not depend on how the input is split.
trace events(const std::string& wire, websocket::role own = websocket::role::server) {
  trace whole = events_in_pieces(wire, own, wire.size());
  for (const std::size_t piece : {1U, 3U, 17U}) CHECK(events_in_pieces(wire, own, piece) == whole);
  return whole;
}

/// RFC 3629 3, by decoding.
bool decodes(std::string_view text) {
  while (!text.empty()) {
    const auto first = static_cast<unsigned char>(text[0]);
    const auto ones = static_cast<std::size_t>(std::countl_one(first));
    const std::size_t size = std::max<std::size_t>(ones, 1);
    if (ones == 1 || ones > 4 || text.size() < size) return false;
    unsigned point = first & (0x7fU >> ones);
    for (const char each : text.substr(1, size - 1)) {
      if ((each & 0xc0) != 0x80) return false;
      point = point << 6 | static_cast<unsigned>(each & 0x3f);
    }
    constexpr std::array<unsigned, 5> least{0, 0, 0x80, 0x800, 0x10000};
    if (point < least[size] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
      return false;
    text.remove_prefix(size);
  }
  return true;
}

}  // namespace

TEST_CASE("the examples of RFC 6455 are read and written") {
  CHECK(websocket::internal::accept_value("dGhlIHNhbXBsZSBub25jZQ==") ==
        "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
  CHECK(events("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58") == trace{"text Hello"});
  CHECK(events("\x01\x03Hel\x80\x02lo\x89\x05Hello", websocket::role::client) ==
        trace{"text Hello", "ping Hello"});
  for (const std::size_t size : {0U, 125U, 126U, 65'535U, 65'536U}) {
    const std::string data = test::noise(size);
    const auto framed = websocket::internal::message_frame(websocket::role::server,
                                                           websocket::message_type::binary, data);
    CHECK(framed->bytes() == test::server_frame(op::binary, data));
    CHECK(events(std::string(framed->masked()->bytes())) == trace{"binary " + data});
  }
}

TEST_CASE(
    "control frames may come between the fragments of a message, and a character may span two") {
  CHECK(events(client_frame(op::first_text, "caf\xc3") + client_frame(op::ping, "1") +
               client_frame(op::middle) + client_frame(op::pong) + client_frame(op::last, "\xa9") +
               client_frame(op::text) + client_frame(op::close, close_payload(4000, "bye"))) ==
        trace{"ping 1", "pong ", "text café", "text ", "close 4000 bye"});
  CHECK(events(client_frame(op::close)) == trace{"close 1005 "});
}

TEST_CASE("each fault in a frame has its close code and its cause") {
  const std::string start = client_frame(op::first_binary, std::string(60'000, 'x'));
  const std::vector<std::pair<std::string, std::string>> cases{
      {client_frame(0xc1, "a"), "1002 A reserved bit is set"},
      {client_frame(0x83), "1002 Unknown opcode"},
      {client_frame(0x8b), "1002 Unknown opcode"},
      {test::server_frame(op::text, "a"), "1002 A client's frame is not masked"},
      {client_frame(0x09), "1002 A control frame is fragmented"},
      {client_frame(op::ping, std::string(126, 'x')), "1002 A control frame is over 125 bytes"},
      {client_frame(op::last), "1002 A continuation frame has no message"},
      {start + client_frame(op::text), "1002 A message began before the last had ended"},
      {test::frame_header(op::binary, UINT64_MAX, true),
       "1002 A frame's length has its top bit set"},
      {client_frame(op::close, "\x03"), "1002 Invalid close code"},
      {client_frame(op::close, close_payload(1005)), "1002 Invalid close code"},
      {client_frame(op::close, close_payload(2999)), "1002 Invalid close code"},
      {client_frame(op::close, close_payload(1000, "\xff")), "1007 A close reason is not UTF-8"},
      {client_frame(op::text, "caf\xc3"), "1007 A text message is not UTF-8"},
      // These two fail before the rest has come.
      {client_frame(op::text, "\xed\xa0 and much more").substr(0, 8),
       "1007 A text message is not UTF-8"},
      {start + test::frame_header(op::last, 40'001, true), "1009 The message is too large"},
  };
  for (const auto& [wire, fault] : cases) CHECK(events(wire) == trace{"fail " + fault});
  CHECK(events(client_frame(op::text), websocket::role::client) ==
        trace{"fail 1002 A server's frame is masked"});
  CHECK(events(start + client_frame(op::last, std::string(40'000, 'x'))).at(0).size() == 100'007);
}

TEST_CASE("UTF-8 is checked as a decoder would, at any place in a text") {
  constexpr std::string_view edges =
      "\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xec\xed\xee\xef\xf0\xf1\xf3\xf4\xf5"
      "\xff";
  test::dice dice(1);
  int valid = 0;
  int wrong = 0;
  for (int round = 0; round < 50'000; ++round) {
    std::string text(dice.below(70), 'a');
    for (std::size_t count = 1 + dice.below(4); count > 0; --count)
      text += edges[dice.below(edges.size())];
    text.append(dice.below(70), 'z');
    valid += decodes(text) ? 1 : 0;
    wrong += rondo::is_utf8(text) != decodes(text) ? 1 : 0;
  }
  CHECK(wrong == 0);
  CHECK(valid > 500);
}
