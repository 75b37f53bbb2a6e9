#pragma once

#include <cstring>
#include <optional>
#include <string>

namespace rondo {

/// Such as `SIGTERM`; `signal 40` for one that has no name.
[[nodiscard]] inline std::string signal_name(int number) {
  const char* const known = ::sigabbrev_np(number);
  return known != nullptr ? std::string("SIG") + known : "signal " + std::to_string(number);
}

/// How a process ended: it has either a `code` or a `signal`.
struct exit_status {
  [[nodiscard]] bool success() const noexcept { return code == 0; }

  /// `exited with code 1` or `was killed by SIGTERM`
  [[nodiscard]] std::string to_string() const {
    return signal ? "was killed by " + signal_name(*signal)
                  : "exited with code " + std::to_string(code.value_or(0));
  }

  bool operator==(const exit_status&) const = default;

  std::optional<int> code;
  std::optional<int> signal;
};

}  // namespace rondo
