#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <exception>
#include <rondo/base/error.hpp>
#include <rondo/base/log.hpp>
#include <rondo/io/io_state.hpp>
#include <rondo/time/now.hpp>
#include <string>
#include <system_error>
#include <utility>

namespace rondo {

/// What a protocol throws for a connection that its peer has closed. It can fail several tasks at
/// once, so a server does not report one that is a secondary failure.
class [[gnu::visibility("default")]] closed_error : public error {
 public:
  explicit closed_error(const char* what) : error(errc::closed, what) {}

  [[nodiscard]] static bool is(const std::exception_ptr& failure) noexcept {
    try {
      std::rethrow_exception(failure);
    } catch (const closed_error&) {
      return true;
    } catch (...) {
      return false;
    }
  }
};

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

namespace detail {

/// Whether `failure` is a disconnect that `stream` itself has just met, and not that of another
/// stream or a timeout on other work.
inline bool is_disconnect_of(const io_state& stream, const std::exception_ptr& failure) noexcept {
  std::error_code code;
  try {
    std::rethrow_exception(failure);
  } catch (const std::system_error& known) {
    code = known.code();
  } catch (...) {
    return false;
  }
  const auto& history = stream.history;
  if (code == errc::timed_out)
    return history.went_idle || history.timed_out_in == thread_scheduler->turn();
  if (code == errc::unexpected_end) return history.input_ended;
  if (code == errc::torn_write) return stream.torn || history.call_failed;
  return history.call_failed &&
         (is_disconnect(code) ||
          code == std::error_code(stream.fatal_error, std::system_category()));
}

}  // namespace detail

/// Logs failures. To stderr it writes ten in a second at most, and says how many it left out; a
/// `set_log_handler` gets them all.
class failure_log {
 public:
  failure_log() noexcept = default;
  failure_log(failure_log&&) = delete;
  ~failure_log() { log_omitted(); }

  void write(const char* circumstance, const std::exception_ptr& failure) noexcept {
    if (detail::current_log_handler()) return detail::log_failure(circumstance, failure);
    if (const time_point moment = now(); moment >= period_end_) {
      log_omitted();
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
  void log_omitted() noexcept {
    if (omitted_ == 0) return;
    std::array<char, 64> line{};
    std::snprintf(line.data(), line.size(), "%lu more failures were not shown",
                  std::exchange(omitted_, 0));
    write_log(log_level::warning, line.data());
  }

  time_point period_end_;
  int allowance_ = 0;
  unsigned long omitted_ = 0;
};

}  // namespace rondo
