#pragma once

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <new>
#include <rondo/base/unique_fd.hpp>
#include <rondo/core/loop_local.hpp>
#include <utility>

namespace rondo::detail {

/// A pipe for `splice`. A loop keeps an empty one for a few milliseconds, for its next use.
class [[gnu::visibility("default")]] kernel_pipe {
 public:
  using pointer = std::unique_ptr<kernel_pipe>;

  /// Null if there is none to be had.
  [[nodiscard]] static pointer take() noexcept;
  /// `empty` came from `take` on this loop.
  static void give_back(pointer empty) noexcept;

  kernel_pipe(kernel_pipe&&) = delete;
  ~kernel_pipe() { --count_; }

  unique_fd reading_end;
  unique_fd writing_end;

 private:
  // The kernel gives all of a user's pipes 64 MiB together, and shrinks every new one after that.
  static constexpr int capacity = 256 << 10;
  static constexpr int max_count = 32;

  kernel_pipe() noexcept { ++count_; }

  bool open() noexcept {
    std::array<int, 2> ends{};
    rlimit descriptors{};
    ::getrlimit(RLIMIT_NOFILE, &descriptors);
    // Connections need the descriptors more.
    const auto most = static_cast<int>(std::min<rlim_t>(max_count, descriptors.rlim_cur / 32));
    if (count_ > most || ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) < 0) return false;
    reading_end = own_new_fd(ends[0]);
    writing_end = own_new_fd(ends[1]);
    return reading_end && ::fcntl(writing_end.get(), F_SETPIPE_SZ, capacity) > 0;
  }

  static inline constinit std::atomic<int> count_ = 0;
};

struct spare_pipe final : timer_entry {
  void on_due() noexcept override { pipe.reset(); }

  kernel_pipe::pointer pipe;
};

inline kernel_pipe::pointer kernel_pipe::take() noexcept {
  try {
    if (pointer spare = std::move(loop_local<spare_pipe>::get().pipe)) return spare;
    pointer made(new kernel_pipe);
    return made->open() ? std::move(made) : nullptr;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

inline void kernel_pipe::give_back(pointer empty) noexcept {
  scheduler* const owner = thread_scheduler;
  if (owner == nullptr || owner->has_virtual_time()) return;
  spare_pipe& spare = loop_local<spare_pipe>::get();
  spare.pipe = std::move(empty);
  if (!spare.armed()) owner->timers().arm(spare, owner->now() + std::chrono::milliseconds(10));
}

}  // namespace rondo::detail
