#pragma once

#include <cstdint>
#include <rondo/io.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "support/http2.hpp"

// One side of an HTTP/2 connection whose every frame the test writes itself.

namespace test {

inline constexpr std::string_view preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
inline constexpr std::uint8_t whole_head = NGHTTP2_FLAG_END_HEADERS;
inline constexpr std::uint8_t whole_message = NGHTTP2_FLAG_END_HEADERS | NGHTTP2_FLAG_END_STREAM;

inline std::string big_endian(std::size_t value, unsigned size = 4) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(value >> (8 * size));
  return bytes;
}

inline std::uint32_t number_in(std::string_view bytes) {
  std::uint32_t value = 0;
  for (const char each : bytes) value = (value << 8) | static_cast<unsigned char>(each);
  return value;
}

inline std::string frame(std::uint8_t type, std::uint8_t flags, std::uint32_t stream,
                         const std::string& payload = "") {
  return big_endian(payload.size(), 3) + big_endian(type, 1) + big_endian(flags, 1) +
         big_endian(stream) + payload;
}

/// In HPACK's plainest form. Both parts must be under 127 bytes.
inline std::string field(const std::string& name, const std::string& value) {
  return '\0' + big_endian(name.size(), 1) + name + big_endian(value.size(), 1) + value;
}

inline std::string head_of(const std::string& method, const std::string& path) {
  return field(":method", method) + field(":scheme", "http") + field(":path", path) +
         field(":authority", "test");
}

inline std::string get_frame(std::uint32_t stream, const std::string& path = "/") {
  return frame(NGHTTP2_HEADERS, whole_message, stream, head_of("GET", path));
}

inline std::string post_frame(std::uint32_t stream, const std::string& path = "/") {
  return frame(NGHTTP2_HEADERS, whole_head, stream, head_of("POST", path));
}

inline std::string reset_frame(std::uint32_t stream, std::uint32_t code = NGHTTP2_CANCEL) {
  return frame(NGHTTP2_RST_STREAM, 0, stream, big_endian(code));
}

inline std::string window_setting(std::size_t size) {
  return frame(NGHTTP2_SETTINGS, 0, 0,
               big_endian(NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 2) + big_endian(size));
}

struct seen_frame {
  /// Of a reset or a GOAWAY.
  [[nodiscard]] std::uint32_t code() const { return number_in(payload.substr(payload.size() - 4)); }

  std::uint32_t stream = 0;
  std::string payload;
};

class raw_peer {
 public:
  explicit raw_peer(rondo::tcp_stream connected) : stream(std::move(connected)) {}

  /// Skips to the next frame of that type. It throws if the connection ends first.
  task<seen_frame> next(std::uint8_t type) {
    while (true) {
      const std::string header = co_await take(9);
      seen_frame found;
      found.stream = number_in(header.substr(5));
      found.payload = co_await take(number_in(header.substr(0, 3)));
      if (number_in(header.substr(3, 1)) == type) co_return found;
    }
  }

  task<std::string> take(std::size_t count) {
    while (unread_.size() < count) {
      const rondo::buffer more = co_await stream.receive();
      if (!more) throw rondo::error(errc::unexpected_end, "read a frame");
      unread_ += more.view();
    }
    const std::string taken = unread_.substr(0, count);
    unread_.erase(0, count);
    co_return taken;
  }

  task<> send(std::string frames) { co_await stream.write(frames); }

  rondo::tcp_stream stream;

 private:
  std::string unread_;
};

inline task<raw_peer> raw_client(const http_server& server, std::string frames) {
  raw_peer peer(co_await server.connect());
  co_await peer.send(std::string(preface) + frame(NGHTTP2_SETTINGS, 0, 0) + frames);
  co_return peer;
}

inline task<raw_peer> raw_server(rondo::tcp_listener& listener) {
  raw_peer peer(co_await listener.accept());
  co_await peer.take(preface.size());
  co_await peer.send(frame(NGHTTP2_SETTINGS, 0, 0));
  co_return peer;
}

}  // namespace test
