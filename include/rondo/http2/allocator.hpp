#pragma once

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <rondo/lowlevel/operation.hpp>

namespace rondo::http2::internal {

/// Serves nghttp2 from the thread's cache of blocks. It frees a batch of requests at a time, which
/// overflows malloc's own cache.
class allocator {
 public:
  [[nodiscard]] static nghttp2_mem functions() noexcept {
    return {nullptr, allocate, release, allocate_zeroed, reallocate};
  }

 private:
  /// It stands before each block, since the cache must be told the size.
  struct alignas(std::max_align_t) header {
    std::size_t size;
  };

  static header* header_of(void* block) noexcept { return static_cast<header*>(block) - 1; }

  static void* allocate(std::size_t size, void* /*unused*/) noexcept {
    if (size > PTRDIFF_MAX) return nullptr;
    try {
      return ::new (lowlevel::pooled::operator new(sizeof(header) + size)) header{size} + 1;
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }

  static void release(void* block, void* /*unused*/) noexcept {
    if (block == nullptr) return;
    lowlevel::pooled::operator delete(header_of(block), sizeof(header) + header_of(block)->size);
  }

  static void* allocate_zeroed(std::size_t count, std::size_t each, void* /*unused*/) noexcept {
    std::size_t size = 0;
    void* const block =
        __builtin_mul_overflow(count, each, &size) ? nullptr : allocate(size, nullptr);
    return block != nullptr ? std::memset(block, 0, size) : nullptr;
  }

  static void* reallocate(void* old, std::size_t size, void* /*unused*/) noexcept {
    void* const block = allocate(size, nullptr);
    if (block == nullptr || old == nullptr) return block;
    std::memcpy(block, old, std::min(size, header_of(old)->size));
    release(old, nullptr);
    return block;
  }
};

}  // namespace rondo::http2::internal
