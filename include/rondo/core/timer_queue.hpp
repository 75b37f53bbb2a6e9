#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <rondo/base/clock.hpp>
#include <rondo/base/intrusive_list.hpp>

namespace rondo::detail {

class timer_entry : public list_hook<timer_entry> {
 public:
  /// Runs in the timers phase.
  virtual void on_due() noexcept = 0;

  [[nodiscard]] time_point due() const noexcept { return due_; }
  [[nodiscard]] bool armed() const noexcept { return linked(); }
  void disarm() noexcept { unlink(); }

 protected:
  timer_entry() noexcept = default;
  timer_entry(timer_entry&&) noexcept = default;
  ~timer_entry() = default;

 private:
  friend class timer_queue;
  time_point due_;
};

/// Gives timers in order of deadline, to the nanosecond, and equal ones in order of arming.
/// Arming and disarming take constant time and never allocate.
///
/// It is a radix sort, done lazily. A timer is filed under the highest base-64 digit in which its
/// deadline differs from `cursor_`. When the first slot's time comes, the cursor moves to it and
/// its timers are filed again, under lower digits.
class timer_queue {
 public:
  /// Also re-arms.
  void arm(timer_entry& entry, time_point due) noexcept {
    entry.due_ = due;
    if (due <= pass_time_)
      overdue_.push_back(entry);
    else
      file(entry);
  }

  /// No timer is due before this; `time_point::max()` if there is none. A timer that was disarmed
  /// may still count.
  [[nodiscard]] time_point next_due() noexcept {
    if (!overdue_.empty()) return pass_time_;
    const slot* const first = first_slot();
    return first != nullptr ? first->earliest : time_point::max();
  }

  /// Starts a pass over what is due at `now`. Timers armed from here on wait for the next one.
  void begin_pass(time_point now) noexcept {
    pass_time_ = now;
    overdue_.sort([](const timer_entry& a, const timer_entry& b) { return a.due_ < b.due_; });
    ready_.splice_back(overdue_);
  }

  /// The pass's next timer, or null.
  [[nodiscard]] timer_entry* pop_due() noexcept {
    while (ready_.empty()) {
      slot* const first = first_slot();
      if (first == nullptr || first->earliest > pass_time_) return nullptr;
      cursor_ = first->earliest;
      intrusive_list<timer_entry> moving = std::move(first->entries);
      while (timer_entry* const entry = moving.pop_front()) file(*entry);
    }
    return ready_.pop_front();
  }

 private:
  static constexpr unsigned digit_bits = 6;
  static constexpr unsigned base = 1U << digit_bits;
  static constexpr unsigned digits = 11;

  struct slot {
    intrusive_list<timer_entry> entries;
    time_point earliest;
  };

  static std::uint64_t bits(time_point moment) noexcept {
    return static_cast<std::uint64_t>(moment.time_since_epoch().count());
  }

  void file(timer_entry& entry) noexcept {
    const std::uint64_t difference = bits(entry.due_) ^ bits(cursor_);
    if (difference == 0) {
      ready_.push_back(entry);
      return;
    }
    const auto level = static_cast<unsigned>(63 - std::countl_zero(difference)) / digit_bits;
    const std::uint64_t digit = (bits(entry.due_) >> (level * digit_bits)) % base;
    slot& home = slots_[level][digit];
    entry.unlink();
    home.earliest = home.entries.empty() ? entry.due_ : std::min(home.earliest, entry.due_);
    home.entries.push_back(entry);
    used_slots_[level] |= std::uint64_t{1} << digit;
    used_levels_ |= 1U << level;
  }

  // Disarming leaves the bits set, so they are cleared here.
  slot* first_slot() noexcept {
    for (; used_levels_ != 0; used_levels_ &= used_levels_ - 1) {
      const auto level = static_cast<std::size_t>(std::countr_zero(used_levels_));
      for (std::uint64_t& used = used_slots_[level]; used != 0; used &= used - 1) {
        slot& candidate = slots_[level][static_cast<std::size_t>(std::countr_zero(used))];
        if (!candidate.entries.empty()) return &candidate;
      }
    }
    return nullptr;
  }

  time_point cursor_;
  time_point pass_time_;
  unsigned used_levels_ = 0;
  std::array<std::uint64_t, digits> used_slots_{};
  intrusive_list<timer_entry> ready_;
  intrusive_list<timer_entry> overdue_;
  std::array<std::array<slot, base>, digits> slots_;
};

}  // namespace rondo::detail
