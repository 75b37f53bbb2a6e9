#pragma once

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <rondo/base/error.hpp>

namespace rondo::detail {

/// Writes one line to stderr, for an error that has nowhere else to go.
inline void log_failure(const char* circumstance, const std::exception_ptr& failure) noexcept {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& known) {
    std::fprintf(stderr, "rondo: %s: %s\n", circumstance, known.what());
  } catch (...) {
    std::fprintf(stderr, "rondo: %s: an exception that is no std::exception\n", circumstance);
  }
}

/// For mistakes found where throwing is impossible and going on would corrupt memory.
[[noreturn, gnu::cold]] inline void fatal(const char* message, const char* subject = "") noexcept {
  std::fprintf(stderr, "rondo: %s%s\n", message, subject);
  std::abort();
}

}  // namespace rondo::detail
