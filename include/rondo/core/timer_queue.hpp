#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <rondo/base/clock.hpp>
#include <rondo/base/intrusive_list.hpp>
#include <utility>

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
  /// The timer's place in the order of arming.
  std::uint64_t turn_ = 0;
  /// One that was filed in the same slot a little earlier, and may be gone. Only for prefetching.
  const void* earlier_ = nullptr;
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
    const time_point before = std::exchange(entry.due_, due);
    entry.turn_ = ++armings_;
    // One that is put off stays where it is, and is filed anew when its old slot's time comes.
    if (entry.armed() && before > pass_time_ && due >= before) return;
    if (due <= pass_time_)
      overdue_.push_back(entry);
    else
      file(entry);
  }

  /// No timer is due before this; `time_point::max()` if there is none. A timer that was disarmed
  /// or put off may still count.
  [[nodiscard]] time_point next_due() noexcept {
    if (!overdue_.empty()) return pass_time_;
    const slot* const first = first_slot();
    return first != nullptr ? first->earliest : time_point::max();
  }

  /// When to wake for `next_due`. Waking costs far more than running a timer, so those that follow
  /// hard on the last one are left to gather.
  [[nodiscard]] time_point wake_time() noexcept {
    return std::max(next_due(), saturating_add(last_firing_, coalescing_time));
  }

  /// Starts a pass over what is due at `now`. Timers armed from here on wait for the next one.
  void begin_pass(time_point now) noexcept {
    pass_time_ = now;
    overdue_.sort(&runs_before);
    ready_.splice_back(overdue_);
  }

  /// The pass's next timer, or null.
  [[nodiscard]] timer_entry* pop_due() noexcept {
    while (ready_.empty()) {
      slot* const first = first_slot();
      if (first == nullptr || first->earliest > pass_time_) return nullptr;
      cursor_ = first->earliest;
      intrusive_list<timer_entry> moving = std::move(first->entries);
      while (!moving.empty()) refile(moving.back());
      ready_.sort(&runs_before);
    }
    last_firing_ = pass_time_;
    return ready_.pop_front();
  }

 private:
  static constexpr duration coalescing_time = std::chrono::microseconds(250);
  static constexpr unsigned digit_bits = 6;
  static constexpr unsigned base = 1U << digit_bits;
  static constexpr unsigned digits = 11;

  struct slot {
    intrusive_list<timer_entry> entries;
    time_point earliest;
    std::size_t filed = 0;
    std::array<const void*, 8> latest{};
  };

  static bool runs_before(const timer_entry& first, const timer_entry& second) noexcept {
    return std::pair(first.due_, first.turn_) < std::pair(second.due_, second.turn_);
  }

  static std::uint64_t bits(time_point moment) noexcept {
    return static_cast<std::uint64_t>(moment.time_since_epoch().count());
  }

  // With many timers, following a list and then resuming each task would wait on memory at every
  // step. A timer lies in its task's frame, so what is around it is needed as soon as it is due.
  void refile(timer_entry& entry) noexcept {
    __builtin_prefetch(entry.earlier_);
    if (entry.due_ - cursor_ < std::chrono::microseconds(256)) {
      const auto address = reinterpret_cast<std::uintptr_t>(&entry);
      for (std::uintptr_t line = address - 448; line < address + 192; line += 64)
        __builtin_prefetch(
            reinterpret_cast<const void*>(line));  // NOLINT(performance-no-int-to-ptr)
    }
    file(entry);
  }

  [[gnu::noinline]] void file(timer_entry& entry) noexcept {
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
    entry.earlier_ = std::exchange(home.latest[home.filed++ % home.latest.size()], &entry);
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
  time_point last_firing_;
  std::uint64_t armings_ = 0;
  unsigned used_levels_ = 0;
  std::array<std::uint64_t, digits> used_slots_{};
  intrusive_list<timer_entry> ready_;
  intrusive_list<timer_entry> overdue_;
  std::array<std::array<slot, base>, digits> slots_;
};

}  // namespace rondo::detail
