#pragma once

#include <pthread.h>

#include <array>
#include <cstddef>
#include <mutex>
#include <new>
#include <rondo/base/intrusive_list.hpp>

namespace rondo::detail {

class worker_pool;

/// One lock serves all pools, so that `fork` can take it and leave each in a known state.
struct pool_registry {
  std::mutex mutex;
  unsigned forks = 0;
  intrusive_list<worker_pool> members;
};

// It is never destroyed, since workers may still be running when the process exits.
[[gnu::visibility("default")]] inline pool_registry& all_pools() noexcept {
  static pool_registry* const only = [] {
    ::pthread_atfork([] { all_pools().mutex.lock(); }, [] { all_pools().mutex.unlock(); },
                     [] {
                       ++all_pools().forks;
                       all_pools().mutex.unlock();
                     });
    alignas(pool_registry) static std::array<std::byte, sizeof(pool_registry)> storage;
    return ::new (storage.data()) pool_registry;
  }();
  return *only;
}

}  // namespace rondo::detail
