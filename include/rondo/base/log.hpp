#pragma once

#include <concepts>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <rondo/base/error.hpp>
#include <rondo/base/stderr_log.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo {

enum class log_level : std::uint8_t { info, warning, error };

constexpr const char* to_string(log_level level) noexcept {
  if (level == log_level::info) return "info";
  return level == log_level::warning ? "warning" : "error";
}

/// Takes one line, without its line end, on whichever thread logs it.
using log_handler = std::function<void(log_level, std::string_view)>;

namespace detail {

struct log_handler_slot {
  std::mutex mutex;
  std::shared_ptr<const log_handler> current;
};

/// Never destroyed, since static destructors and detached threads may log.
[[gnu::visibility("default")]] inline log_handler_slot& installed_log_handler() noexcept {
  alignas(log_handler_slot) static std::byte storage[sizeof(log_handler_slot)];
  static auto* const slot = ::new (storage) log_handler_slot;
  return *slot;
}

inline std::shared_ptr<const log_handler> current_log_handler() noexcept {
  const std::lock_guard guard(installed_log_handler().mutex);
  return installed_log_handler().current;
}

/// False if there is no handler, or it threw.
inline bool pass_to_log_handler(log_level level, std::string_view line) noexcept {
  const auto handler = current_log_handler();
  try {
    if (handler) (*handler)(level, line);
    return handler != nullptr;
  } catch (...) {
    return false;
  }
}

/// Joins `parts`, escaping control characters so that a peer's text cannot forge a line.
inline std::string to_log_line(std::initializer_list<std::string_view> parts) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string line;
  for (const std::string_view part : parts) {
    for (const char each : part) {
      const auto byte = static_cast<unsigned char>(each);
      if (byte >= ' ' && byte != 0x7f)
        line += each;
      else
        line.append({'\\', 'x', hex[byte / 16], hex[byte % 16]});
    }
  }
  return line;
}

[[gnu::cold]] inline void log_line(
    log_level level, std::initializer_list<std::string_view> parts,
    void (*fallback)(std::string_view) = stderr_log::write) noexcept {
  try {
    const std::string line = to_log_line(parts);
    if (!pass_to_log_handler(level, line)) fallback("rondo: " + line + '\n');
  } catch (const std::bad_alloc&) {
    stderr_log::count_dropped(1);
  }
}

/// For a report of many lines, which counts once against the limit on the rate.
inline void log_report(log_level level, std::string_view lines) noexcept {
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    if (!pass_to_log_handler(level, line)) return stderr_log::write(lines);
    lines.remove_prefix(line.size() + (line.size() < lines.size() ? 1 : 0));
  }
}

/// For an error that has nowhere else to go.
inline void log_failure(const char* circumstance, const std::exception_ptr& failure) noexcept {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& known) {
    log_line(log_level::error, {circumstance, ": ", known.what()});
  } catch (...) {
    log_line(log_level::error, {circumstance, ": an exception that is no std::exception"});
  }
}

/// For mistakes found where throwing is impossible and going on would corrupt memory.
[[noreturn, gnu::cold]] inline void fatal(const char* message, const char* subject = "") noexcept {
  log_line(log_level::error, {message, subject}, stderr_log::write_last);
  std::abort();
}

}  // namespace detail

/// Sends every line that rondo logs to `handler` instead of stderr, with no limit on their rate. It
/// holds for the whole process; an empty handler restores stderr.
inline void set_log_handler(log_handler handler) {
  auto shared = handler ? std::make_shared<const log_handler>(std::move(handler)) : nullptr;
  const std::lock_guard guard(detail::installed_log_handler().mutex);
  detail::installed_log_handler().current.swap(shared);
}

/// Whether a line counts against stderr's limit on lines a second.
enum class log_rate : std::uint8_t { limited, unlimited };

/// Adds one line to rondo's log, from any thread. Control characters are escaped.
inline void write_log(log_level level, std::string_view text,
                      log_rate rate = log_rate::limited) noexcept {
  using detail::stderr_log;
  detail::log_line(level, {text},
                   rate == log_rate::limited ? stderr_log::write : stderr_log::write_at_any_rate);
}

}  // namespace rondo
