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
    if (!cached(size)) return ::operator new(size);
    free_list& from = free_list_for(size);
    if (from.top == nullptr) return ::operator new(round_up(size));
    ++from.room;
    return std::exchange(from.top, from.top->below);
  }

  [[gnu::always_inline]] void deallocate(void* block, std::size_t size) noexcept {
    if (!cached(size) || free_list_for(size).room == 0) {
      turnover += size;
      ::operator delete(block);
      return;
    }
    free_list& to = free_list_for(size);
    --to.room;
    to.top = ::new (block) free_block{to.top};
  }

  void open() noexcept {
    // Under AddressSanitizer every block goes back to its heap, whose quarantine and stack
    // traces catch more than poisoning a recycled block would.
    if (address_sanitizer) return;
    for (free_list& each : free_lists_) each.room = 1024;
    free_lists_.back().room = 128;
  }

  /// Frees the blocks that it holds.
  void purge() noexcept {
    for (free_list& each : free_lists_)
      for (; each.top != nullptr; ++each.room)
        ::operator delete(std::exchange(each.top, each.top->below));
  }

  void close() noexcept {
    purge();
    for (free_list& each : free_lists_) each.room = 0;
  }

  /// The bytes freed to the heap since it was last reset.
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
  struct free_list {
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
  free_list& free_list_for(std::size_t size) noexcept {
    return size == large_size ? free_lists_.back() : free_lists_[index_of(size)];
  }

  std::array<free_list, small_limit / granule + 2> free_lists_{};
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
