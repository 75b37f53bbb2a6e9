#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <rondo/time/now.hpp>
#include <type_traits>
#include <utility>

namespace rondo::http2 {

/// For each connection. `http::server_options` holds too.
struct limits {
  /// Requests under way. One that was reset counts until its handler has returned.
  std::uint32_t max_streams = 100;
  /// For the whole server, and never above half the process's descriptors. Past it, a connection
  /// runs eight handlers and its other requests take turns with those of other connections.
  std::uint32_t max_total_streams = 10'000;
  /// How much of a body may arrive ahead of its reader: from 64 KiB to 1 GiB.
  std::uint32_t stream_window = 256 << 10;
  /// While several responses hold this much that the client has not taken, no handler starts.
  std::size_t max_queued_output = std::size_t{16} << 20;
  /// Streams that are reset or refused, and frames that carry no message: PING, SETTINGS, PRIORITY
  /// and the like. A peer may send this many at once. It earns as many back in 10 s, and one for
  /// each request that is answered in full.
  std::uint32_t max_resets = 500;
  std::uint32_t max_control_frames = 500;
};
static_assert(std::is_trivially_copyable_v<limits>);

namespace internal {

class token_bucket {
 public:
  explicit token_bucket(std::uint32_t size) noexcept : size_(size), tokens_(size) {}

  /// False if there is none left.
  [[nodiscard]] bool take() noexcept {
    const time_point present = now();
    const std::chrono::duration<double> passed = present - std::exchange(filled_at_, present);
    tokens_ = std::min(size_, tokens_ + size_ * passed / std::chrono::seconds(10)) - 1;
    return tokens_ >= 0;
  }

  void refund() noexcept { tokens_ = std::min(size_, tokens_ + 1); }

 private:
  double size_;
  double tokens_;
  time_point filled_at_ = now();
};

}  // namespace internal

}  // namespace rondo::http2
