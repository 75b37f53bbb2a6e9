#pragma once

#include <chrono>
#include <cstdint>
#include <rondo/base/clock.hpp>
#include <rondo/http/server/options.hpp>
#include <rondo/http/stopwatch.hpp>
#include <utility>

namespace rondo::http::internal {

/// Holds a request's body to `min_body_rate`, counting only the time that its handler waits.
class body_pace {
 public:
  explicit body_pace(const server_options& options) noexcept : options_(options) {}

  /// How long the next wait may take, once `received` bytes of content have come in all. Framing
  /// does not count, so it cannot keep a body going.
  [[nodiscard]] duration patience(std::uint64_t received) noexcept {
    const auto gained = static_cast<double>(received - std::exchange(credited_, received));
    const auto rate = static_cast<double>(options_.min_body_rate);
    if (rate == 0 || std::chrono::duration<double>(gained / rate) >= behind_)
      behind_ = {};
    else
      behind_ -= std::chrono::duration_cast<duration>(std::chrono::duration<double>(gained / rate));
    return options_.body_timeout.length() - behind_;
  }

  /// Keep it for as long as the wait takes.
  [[nodiscard]] stopwatch time_wait() noexcept { return stopwatch(behind_); }

 private:
  const server_options& options_;
  duration behind_{};
  std::uint64_t credited_ = 0;
};

}  // namespace rondo::http::internal
