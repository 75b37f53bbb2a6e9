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
  /// Workers that have left their pool, and may still be destroying their thread-local data.
  std::size_t ending_threads = 0;
  /// Once `exit` has begun no worker ends, since that would run libraries' destructors beside it.
  bool is_exiting = false;
};

// It is never destroyed, since workers may still be running when the process exits.
[[gnu::visibility("default")]] inline pool_registry& all_pools() noexcept {
  static pool_registry* const only = [] {
    ::pthread_atfork([] { all_pools().mutex.lock(); }, [] { all_pools().mutex.unlock(); },
                     [] {
                       ++all_pools().forks;
                       all_pools().ending_threads = 0;
                       all_pools().mutex.unlock();
                     });
    alignas(pool_registry) static std::array<std::byte, sizeof(pool_registry)> storage;
    return ::new (storage.data()) pool_registry;
  }();
  return *only;
}

// Destructors of keys run in rounds while any sets its value again, so the second round comes
// after those of libraries. `thread_local` variables are destroyed before either.
inline pthread_key_t thread_end_key() noexcept {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    ::pthread_key_create(&made, [](void* value) {
      pool_registry& pools = all_pools();
      if (value == &pools) {
        ::pthread_setspecific(thread_end_key(), &pools.ending_threads);
        return;
      }
      const std::lock_guard guard(pools.mutex);
      --pools.ending_threads;
    });
    return made;
  }();
  return key;
}

/// With the lock held: the calling worker counts in `ending_threads` until it has really ended.
inline void count_ending_thread() noexcept {
  if (::pthread_setspecific(thread_end_key(), &all_pools()) == 0) ++all_pools().ending_threads;
}

}  // namespace rondo::detail
