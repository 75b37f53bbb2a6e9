#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <rondo/base/error.hpp>
#include <rondo/base/log.hpp>
#include <rondo/time/now.hpp>
#include <string>
#include <system_error>
#include <utility>

namespace rondo {

/// Whether `code` says only that a peer went away or fell silent.
[[nodiscard]] inline bool is_disconnect(std::error_code code) noexcept {
  return code == std::errc::connection_reset || code == std::errc::broken_pipe ||
         code == std::errc::connection_aborted || code == std::errc::not_connected ||
         code == std::errc::timed_out || code == errc::unexpected_end;
}

[[nodiscard]] inline bool is_disconnect(const std::exception_ptr& failure) noexcept {
  try {
    std::rethrow_exception(failure);
  } catch (const std::system_error& known) {
    return is_disconnect(known.code());
  } catch (...) {
    return false;
  }
}

/// Writes failures to stderr, ten in a second at most, and says how many it left out.
class failure_log {
 public:
  failure_log() noexcept = default;
  failure_log(failure_log&&) = delete;
  ~failure_log() { confess(); }

  void write(const char* circumstance, const std::exception_ptr& failure) noexcept {
    if (const time_point moment = now(); moment >= period_end_) {
      confess();
      period_end_ = delay(std::chrono::seconds(1)).after(moment);
      allowance_ = 10;
    }
    if (allowance_ == 0) {
      ++omitted_;
      return;
    }
    --allowance_;
    detail::log_failure(circumstance, failure);
  }

 private:
  void confess() noexcept {
    if (omitted_ == 0) return;
    std::fprintf(stderr, "rondo: %lu more failures were not shown\n", std::exchange(omitted_, 0));
  }

  time_point period_end_;
  int allowance_ = 0;
  unsigned long omitted_ = 0;
};

}  // namespace rondo
