#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <utility>

namespace rondo::detail {

/// Recycles coroutine frames and receive buffers within a thread, while the thread has a loop.
/// Blocks come from `operator new` one by one, so any thread may free one at any time.
class block_cache {
 public:
  static constexpr std::size_t small_limit = 2048;
  static constexpr std::size_t large_size = std::size_t{64} * 1024;

  [[nodiscard, gnu::always_inline]] void* allocate(std::size_t size) {
    if (size > small_limit) turnover += size;
    if (!cached(size)) return ::operator new(size);
    shelf& from = shelf_for(size);
    if (from.top == nullptr) return ::operator new(round_up(size));
    ++from.room;
    return std::exchange(from.top, from.top->below);
  }

  [[gnu::always_inline]] void deallocate(void* block, std::size_t size) noexcept {
    if (!cached(size) || shelf_for(size).room == 0) {
      turnover += size;
      ::operator delete(block);
      return;
    }
    shelf& to = shelf_for(size);
    --to.room;
    to.top = ::new (block) free_block{to.top};
  }

  void open() noexcept {
    // Under AddressSanitizer every block goes back to its heap, whose quarantine and stack
    // traces catch more than poisoning a recycled block would.
    if (address_sanitizer) return;
    for (shelf& each : shelves_) each.room = 1024;
    shelves_.back().room = 128;
  }

  /// Frees the blocks that it holds.
  void purge() noexcept {
    for (shelf& each : shelves_)
      for (; each.top != nullptr; ++each.room)
        ::operator delete(std::exchange(each.top, each.top->below));
  }

  void close() noexcept {
    purge();
    for (shelf& each : shelves_) each.room = 0;
  }

  /// The bytes of large blocks taken, and of blocks freed to the heap, since it was last reset.
  std::size_t turnover = 0;

#ifdef __SANITIZE_ADDRESS__
  static constexpr bool address_sanitizer = true;
#elif defined(__has_feature)
  static constexpr bool address_sanitizer = __has_feature(address_sanitizer);
#else
  static constexpr bool address_sanitizer = false;
#endif

 private:
  // glibc's blocks are 8 bytes short of a multiple of 16, so these sizes waste nothing.
  static constexpr std::size_t granule = 16;
  static constexpr std::size_t overhead = 8;

  struct free_block {
    free_block* below;
  };
  struct shelf {
    free_block* top = nullptr;
    std::size_t room = 0;
  };

  static bool cached(std::size_t size) noexcept {
    return size - 1 < small_limit || size == large_size;
  }
  static std::size_t index_of(std::size_t size) noexcept { return (size + overhead - 1) / granule; }
  static std::size_t round_up(std::size_t size) noexcept {
    return index_of(size) * granule + overhead;
  }
  shelf& shelf_for(std::size_t size) noexcept {
    return size == large_size ? shelves_.back() : shelves_[index_of(size)];
  }

  std::array<shelf, small_limit / granule + 2> shelves_{};
};

[[gnu::visibility("default")]] inline constinit thread_local block_cache thread_blocks;

/// Makes `new` and `delete` of a class, or of a promise's coroutine, use the thread's cache.
struct pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): the sized form is its match.
  [[gnu::always_inline]] static void* operator new(std::size_t size) {
    return thread_blocks.allocate(size);
  }
  [[gnu::always_inline]] static void operator delete(void* block, std::size_t size) noexcept {
    thread_blocks.deallocate(block, size);
  }
  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* block, std::align_val_t alignment) noexcept {
    ::operator delete(block, alignment);
  }
};

}  // namespace rondo::detail
