#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rondo {

/// `main` is all that runs outside an iteration. The others are an iteration, in order.
enum class phase : std::uint8_t { main, pending, idle, prepare, poll, check, close, timers };

constexpr const char* to_string(phase which) noexcept {
  constexpr std::array names{"main", "pending", "idle",  "prepare",
                             "poll", "check",   "close", "timers"};
  return names[static_cast<std::size_t>(which)];
}

}  // namespace rondo
