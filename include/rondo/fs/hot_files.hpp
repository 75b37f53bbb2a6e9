#pragma once

#include <sys/stat.h>

#include <array>
#include <chrono>
#include <rondo/base/unique_fd.hpp>
#include <rondo/core/loop_local.hpp>
#include <tuple>
#include <utility>

namespace rondo::detail {

/// Whether two statuses are of one file, and its permissions cannot have changed in between.
inline bool is_same_version(const struct statx& one, const struct statx& other) noexcept {
  const auto version = [](const struct statx& of) {
    return std::tuple(of.stx_ino, of.stx_mnt_id, of.stx_dev_major, of.stx_dev_minor, of.stx_mode,
                      of.stx_uid, of.stx_gid, of.stx_ctime.tv_sec, of.stx_ctime.tv_nsec);
  };
  return version(one) == version(other);
}

/// Keeps a file that a loop opens again and again open, for a few milliseconds at a time. Only the
/// open is saved: the caller still looks the name up and reads the bytes, so nothing can be stale.
class hot_files final : private timer_entry {
 public:
  /// A descriptor to use before the caller next suspends; -1 for none.
  [[nodiscard]] int find(const struct statx& file) noexcept {
    const slot& place = slot_for(file);
    return is_same_version(place.status, file) ? place.descriptor.get() : -1;
  }

  /// Takes a descriptor that has been used. It is kept only at the second use in a short time,
  /// since a timer that wakes an idle loop costs more than an open.
  void offer(const struct statx& file, unique_fd descriptor) noexcept {
    scheduler& owner = *thread_scheduler;
    if (owner.has_virtual_time()) return;
    slot& place = slot_for(file);
    const time_point present = owner.now();
    const bool is_hot = is_same_version(place.status, file) && present - place.seen < holding_time;
    place = {file, present, is_hot ? std::move(descriptor) : unique_fd()};
    if (is_hot && !armed()) owner.timers().arm(*this, present + holding_time);
  }

 private:
  static constexpr std::chrono::milliseconds holding_time{10};

  struct slot {
    struct statx status{};
    time_point seen;
    unique_fd descriptor;
  };

  slot& slot_for(const struct statx& file) noexcept { return slots_[file.stx_ino % slots_.size()]; }

  void on_due() noexcept override {
    for (slot& each : slots_) each.descriptor.reset();
  }

  std::array<slot, 32> slots_;
};

}  // namespace rondo::detail
