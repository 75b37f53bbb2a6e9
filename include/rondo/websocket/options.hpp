#pragma once

#include <chrono>
#include <cstddef>
#include <rondo/base/clock.hpp>
#include <string_view>
#include <type_traits>

namespace rondo::websocket {

struct options {
  /// Subprotocols, best first, with commas between them. A client offers them, and a server chooses
  /// the first that was offered.
  std::string_view protocols{};
  /// For a server: the origins that may connect, beside its own; see `http::origin_list`.
  std::string_view origins{};

  /// A longer message closes the connection with 1009.
  std::size_t max_message = std::size_t{16} << 20;
  /// A subscriber with more than this still to be sent is closed with 1008.
  std::size_t max_backlog = std::size_t{16} << 20;

  /// After this much silence a ping is sent; `forever` for none.
  delay ping_interval = std::chrono::seconds(20);
  /// A peer that is then silent for this long is taken for dead.
  delay pong_timeout = std::chrono::seconds(20);
  /// How long the peer may take to make room for the next 256 KiB.
  delay write_timeout = std::chrono::seconds(60);
  /// How long the peer may take to answer a Close frame and end the connection.
  delay close_timeout = std::chrono::seconds(5);
};
static_assert(std::is_trivially_copyable_v<options>);

}  // namespace rondo::websocket
