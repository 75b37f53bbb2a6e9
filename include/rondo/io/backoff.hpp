#pragma once

#include <algorithm>
#include <chrono>
#include <rondo/time/sleep.hpp>

namespace rondo::detail {

/// Growing pauses between tries, for the few things that the kernel offers no event for.
class backoff {
 public:
  sleep_operation pause(bool keeps_loop_alive = true) noexcept {
    length_ = std::min(2 * length_, longest);
    return keeps_loop_alive ? sleep(length_) : sleep(length_).unref();
  }

 private:
  static constexpr std::chrono::microseconds longest{32'000};

  std::chrono::microseconds length_{500};
};

}  // namespace rondo::detail
