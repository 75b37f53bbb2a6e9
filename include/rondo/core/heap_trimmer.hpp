#pragma once

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <rondo/base/block_cache.hpp>
#include <rondo/core/timer_queue.hpp>
#include <utility>

namespace rondo {
namespace detail {

/// Gives memory back to the system once a burst is over. glibc returns only the top of its heap by
/// itself, so one block that is still in use would keep all that lies below it.
class heap_trimmer final : private timer_entry {
 public:
  explicit heap_trimmer(timer_queue& timers) noexcept : timers_(timers) {
    // What an earlier loop freed is no burst of this one's.
    thread_blocks.turnover = 0;
  }

  /// Called in each iteration.
  void poll() noexcept {
    if (thread_blocks.turnover >= least_burst && !armed()) arm();
  }

 private:
  static constexpr std::size_t least_burst = std::size_t{4} << 20;

  void arm() noexcept { timers_.arm(*this, clock::now() + std::chrono::seconds(1)); }

  // Under a steady load, trimming would only make the same pages fault in again.
  void on_due() noexcept override {
    const std::size_t lately = std::exchange(thread_blocks.turnover, 0);
    peak_ = std::max(peak_, lately);
    if (lately > peak_ / 4) return arm();
    peak_ = 0;
    thread_blocks.purge();
    ::malloc_trim(0);
  }

  timer_queue& timers_;
  /// The most turnover in one second of this burst.
  std::size_t peak_ = 0;
};

}  // namespace detail

/// Tells this thread's loop that `bytes` of heap were freed. Once a burst of that is over, the loop
/// returns the heap's free pages to the system.
inline void note_freed_memory(std::size_t bytes) noexcept {
  detail::thread_blocks.turnover += bytes;
}

}  // namespace rondo
