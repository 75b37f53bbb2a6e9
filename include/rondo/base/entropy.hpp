#pragma once

#include <sys/random.h>

#include <algorithm>
#include <cstddef>
#include <ctime>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/base/simulator.hpp>

// The two things from outside that a simulated program needs to have under its seed's control.

namespace rondo {

/// As `std::time`. In a simulation it is virtual, and begins at 2030.
[[nodiscard]] inline std::time_t unix_time() noexcept {
  return detail::thread_simulator != nullptr ? detail::thread_simulator->unix_time()
                                             : std::time(nullptr);
}

/// Whether this thread is running a `sim::world`.
[[nodiscard]] inline bool is_simulated() noexcept { return detail::thread_simulator != nullptr; }

/// Fills `into` from the kernel's generator, or in a simulation from the seed.
inline void fill_random(mutable_bytes into) {
  if (is_simulated()) return detail::thread_simulator->fill_random(into);
  // A request of up to this much is never cut short.
  constexpr std::size_t most = 256;
  for (std::size_t at = 0; at < into.size(); at += most)
    detail::check(::getrandom(into.data() + at, std::min(most, into.size() - at), 0), "getrandom");
}

}  // namespace rondo
