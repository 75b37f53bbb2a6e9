#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "support/data.hpp"

namespace faults {

enum kind : std::uint8_t {
  // These must change nothing that a program can rely on.
  short_read,
  short_write,
  interrupted,
  false_alarm,
  no_ring_buffer,
  late,
  reordered,
  slow_cancel,
  // These fail an operation.
  no_descriptor,
  no_memory,
  no_buffer_space,
  reset,
};

inline constexpr auto names = std::to_array<const char*>(
    {"short reads", "short writes", "EINTR", "EAGAIN", "ENOBUFS from the buffer ring",
     "late completions", "reordered completions", "slow cancels", "EMFILE", "ENOMEM", "ENOBUFS",
     "resets"});

/// How often each kind has struck in this process.
inline std::array<std::atomic<std::size_t>, names.size()> struck;

struct plan {
  std::uint64_t seed = 1;
  /// One call in this many fails; 0 for none.
  std::size_t fail_one_in = 0;
  /// A short read or write still moves this many bytes.
  std::size_t least_transfer = 1;
};

/// Decides, by its seed, which calls go wrong.
class injector {
 public:
  explicit injector(plan given) noexcept : plan_(given), dice_(given.seed) {}

  [[nodiscard]] bool strikes(kind which) noexcept {
    constexpr std::size_t harmless_one_in = 6;
    const std::size_t one_in = which < no_descriptor ? harmless_one_in : plan_.fail_one_in;
    if (one_in == 0 || dice_.below(one_in) != 0) return false;
    ++struck[which];
    return true;
  }

  /// How much of `size` a call may move. A few bytes are as likely as a few thousand.
  [[nodiscard]] std::size_t allow(std::size_t size, kind which) noexcept {
    if (size <= plan_.least_transfer || !strikes(which)) return size;
    const std::size_t scale = std::size_t{1} << dice_.below(17);
    return plan_.least_transfer + dice_.below(scale) % (size - plan_.least_transfer);
  }

  /// A call was cut short, and the next wait will report what it left behind.
  bool edge_is_owed = false;

 private:
  plan plan_;
  test::dice dice_;
};

/// That of this thread's loop, or null.
inline thread_local injector* active = nullptr;

/// Makes the backend of this thread's loop misbehave, until the loop ends.
void inject(plan given);

/// For a case that is about the very turn in which the kernel answers, or a call made only once.
inline void spare_this_loop() noexcept { active = nullptr; }

/// Fails the use of a resource that has a given number, counting from 1 over all threads.
class ration {
 public:
  void refuse_number(long number) noexcept { left_ = number; }
  [[nodiscard]] bool
  refuses() noexcept {  // Any stronger order would hide races from ThreadSanitizer.
    return left_.fetch_sub(1, std::memory_order_relaxed) == 1;
  }
  /// Whether the refusal came. None comes after this.
  [[nodiscard]] bool end() noexcept { return left_.exchange(0) <= 0; }

 private:
  std::atomic<long> left_ = 0;
};

inline ration allocations;
inline ration descriptors;

struct counts {
  long allocations = 0;
  long system_calls = 0;
  long exceptions = 0;
  std::size_t spliced_bytes = 0;
};

/// This thread's allocations, and its calls that move bytes or wait.
inline thread_local counts so_far;

/// The `errno` with which this thread's next accept fails; 0 for none.
inline thread_local int next_accept_error = 0;

/// Flags that `io_uring_setup` refuses, as an older kernel would, and how often it has.
inline unsigned unknown_setup_flags = 0;
inline int setups_refused = 0;

}  // namespace faults
