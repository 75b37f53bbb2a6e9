#pragma once

#include <cstdint>
#include <exception>
#include <rondo/base/clock.hpp>
#include <stdexcept>
#include <string>

namespace rondo::sim {

/// What a run has come to so far.
struct report {
  std::uint64_t seed = 0;
  /// A hash of every event. Two runs that agree on it did the same.
  std::uint64_t digest = 0;
  std::uint64_t events = 0;
  /// In virtual time.
  duration elapsed{};
};

/// A run that failed. The text has the cause, and says how to replay it. What a program threw is
/// nested in it, for `std::rethrow_if_nested`.
class [[gnu::visibility("default")]] failure : public std::runtime_error,
                                               public std::nested_exception {
 public:
  failure(const std::string& what, const report& so_far) : runtime_error(what), run(so_far) {}

  report run;
};

}  // namespace rondo::sim
