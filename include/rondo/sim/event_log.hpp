#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <cstdio>
#include <rondo/base/log.hpp>
#include <rondo/sim/options.hpp>
#include <string>
#include <string_view>

namespace rondo::detail {

/// FNV-1a.
constexpr std::uint64_t hash_bytes(std::string_view bytes,
                                   std::uint64_t hash = 0xcbf2'9ce4'8422'2325) noexcept {
  for (const char each : bytes) hash = (hash ^ static_cast<unsigned char>(each)) * 0x100'0000'01b3;
  return hash;
}

inline std::string to_hex(std::uint64_t number) {
  std::array<char, 17> text{};
  std::snprintf(text.data(), text.size(), "%016llx", static_cast<unsigned long long>(number));
  return text.data();
}

/// Such as `12.000345s`.
inline std::string to_seconds(duration length) {
  const long long micros = length / std::chrono::microseconds(1);
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%lld.%06llds", micros / 1'000'000, micros % 1'000'000);
  return text.data();
}

/// Bytes in an event, of which only the start is shown.
struct payload {
  std::string_view bytes;
};

/// Hashes every event of a run. It spells one out only if somebody will read it.
class event_log {
 public:
  explicit event_log(const sim::options& given) noexcept
      : prints_(given.trace), on_event_(given.on_event) {}

  /// Each of `parts` is text, a whole number or a `payload`.
  void add(duration when, std::string_view host, const auto&... parts) {
    ++count_;
    hash(when.count());
    hash(host);
    (hash(parts), ...);
    if (!prints_ && !on_event_) return;
    const std::string line = to_log_line({to_seconds(when), " ", host, ": ", spell(parts)...});
    if (prints_) std::puts(line.c_str());
    if (on_event_) on_event_(line);
  }

  /// For what happens while a world is taken down.
  void stop() noexcept {
    prints_ = false;
    on_event_ = {};
  }

  [[nodiscard]] std::uint64_t digest() const noexcept { return digest_; }
  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }

 private:
  void hash(std::string_view text) noexcept { digest_ = hash_bytes(text, digest_); }
  void hash(payload data) noexcept { hash(data.bytes); }
  void hash(std::integral auto number) noexcept {
    digest_ = hash_bytes("#", digest_ ^ static_cast<std::uint64_t>(number));
  }

  static std::string spell(std::string_view text) { return std::string(text); }
  static std::string spell(std::integral auto number) { return std::to_string(number); }
  static std::string spell(payload data) {
    constexpr std::size_t most = 48;
    std::string shown = std::to_string(data.bytes.size()) + " bytes \"";
    for (const char each : data.bytes.substr(0, most)) {
      const bool is_ascii = static_cast<unsigned char>(each) < 0x80;
      if (each == '\n' || each == '\r')
        shown += each == '\n' ? "\\n" : "\\r";
      else
        shown += is_ascii ? each : '?';
    }
    // The hash tells apart lines that would otherwise look the same.
    return shown.append("\" #").append(to_hex(hash_bytes(data.bytes)), 0, 8);
  }

  bool prints_;
  small_function<std::string_view> on_event_;
  std::uint64_t digest_ = hash_bytes({});
  std::uint64_t count_ = 0;
};

}  // namespace rondo::detail
