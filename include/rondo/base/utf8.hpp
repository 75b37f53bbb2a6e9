#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace rondo {

/// Checks UTF-8 (RFC 3629) that comes in pieces, and fails at the first byte that cannot be right.
///
/// It is a state machine. A state is a bit offset, and a byte's row packs the next state for each,
/// so one step is one shift.
class utf8_checker {
 public:
  /// False if the text so far begins no valid one.
  [[nodiscard]] bool add(std::string_view text) noexcept {
    std::uint64_t state = state_;
    while (!text.empty()) {
      if (state == whole)
        while (text.size() >= block && is_ascii(text.begin())) text.remove_prefix(block);
      const std::string_view next = text.substr(0, block);
      text.remove_prefix(next.size());
#pragma GCC unroll 4
      for (const char each : next) state = rows[static_cast<unsigned char>(each)] >> (state & 63);
      state &= 63;
    }
    state_ = static_cast<std::uint8_t>(state);
    return state_ != invalid;
  }

  /// Whether the text may end here.
  [[nodiscard]] bool is_whole() const noexcept { return state_ == whole; }

 private:
  static constexpr std::size_t block = 64;

  // `needs_N` waits for N continuation bytes. The four `after_` states take a narrower range next,
  // which rules out overlong forms, surrogates and what lies past U+10FFFF.
  enum : std::uint8_t {
    invalid = 0,
    whole = 6,
    needs_1 = 12,
    needs_2 = 18,
    needs_3 = 24,
    after_e0 = 30,
    after_ed = 36,
    after_f0 = 42,
    after_f4 = 48,
  };

  static constexpr std::array<std::uint64_t, 256> make_rows() noexcept {
    std::array<std::uint64_t, 256> made{};
    const auto allow = [&made](unsigned from, std::size_t first, std::size_t last,
                               std::uint64_t to) {
      for (std::size_t byte = first; byte <= last; ++byte) made[byte] |= to << from;
    };
    allow(whole, 0x00, 0x7f, whole);
    allow(whole, 0xc2, 0xdf, needs_1);
    allow(whole, 0xe0, 0xe0, after_e0);
    allow(whole, 0xe1, 0xec, needs_2);
    allow(whole, 0xed, 0xed, after_ed);
    allow(whole, 0xee, 0xef, needs_2);
    allow(whole, 0xf0, 0xf0, after_f0);
    allow(whole, 0xf1, 0xf3, needs_3);
    allow(whole, 0xf4, 0xf4, after_f4);
    allow(needs_1, 0x80, 0xbf, whole);
    allow(needs_2, 0x80, 0xbf, needs_1);
    allow(needs_3, 0x80, 0xbf, needs_2);
    allow(after_e0, 0xa0, 0xbf, needs_1);
    allow(after_ed, 0x80, 0x9f, needs_1);
    allow(after_f0, 0x90, 0xbf, needs_2);
    allow(after_f4, 0x80, 0x8f, needs_2);
    return made;
  }

  static bool is_ascii(const char* bytes) noexcept {
    using lanes = std::uint64_t __attribute__((vector_size(16)));
    const auto load = [bytes](std::size_t at) {
      lanes loaded;
      std::memcpy(&loaded, bytes + at, sizeof loaded);
      return loaded;
    };
    const lanes all = load(0) | load(16) | load(32) | load(48);
    return ((all[0] | all[1]) & 0x8080'8080'8080'8080) == 0;
  }

  static const std::array<std::uint64_t, 256> rows;

  std::uint8_t state_ = whole;
};

inline constexpr std::array<std::uint64_t, 256> utf8_checker::rows = make_rows();

/// Whether all of `text` is valid UTF-8.
[[nodiscard]] inline bool is_utf8(std::string_view text) noexcept {
  utf8_checker checker;
  return checker.add(text) && checker.is_whole();
}

}  // namespace rondo
