#pragma once

#include <chrono>
#include <cstddef>
#include <rondo/base/clock.hpp>
#include <rondo/core/loop.hpp>
#include <type_traits>

namespace rondo::cluster {

struct options {
  /// 0 is one for each core that the process may run on.
  std::size_t workers = 0;
  /// How long a worker may drain before its work is cancelled.
  delay grace = std::chrono::seconds(30);
  /// How long a new worker may take to report ready.
  delay start_timeout = std::chrono::seconds(60);
  /// A worker whose loop has been stuck for this long is killed and replaced.
  delay stuck_timeout = std::chrono::seconds(30);
  /// After this many workers in a row have ended without getting ready, their place stays empty.
  int start_attempts = 6;
  loop_options loop{};
  /// The most worker processes at once, draining ones included: at least twice `workers`, and with
  /// 0 four times. A replacement makes room by killing the worker that has drained for longest.
  std::size_t max_processes = 0;
};
static_assert(std::is_trivially_copyable_v<options>);

}  // namespace rondo::cluster
