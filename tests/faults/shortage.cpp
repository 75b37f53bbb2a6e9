// The linker sends here the calls that allocate, or that make a descriptor. kernel.cpp has accept,
// raw system calls, the ring and its entries.

#include <fcntl.h>

#include <cerrno>
#include <cstddef>
#include <new>

#include "faults.hpp"

extern "C" [[noreturn]] void __real___cxa_throw(void* thrown, void* type, void (*destroy)(void*));
extern "C" [[noreturn, gnu::visibility("default")]] void __wrap___cxa_throw(
    void* thrown, void* type, void (*destroy)(void*)) {
  ++faults::so_far.exceptions;
  __real___cxa_throw(thrown, type, destroy);
}

// `std::rethrow_exception`, which costs as much as a throw.
extern "C" [[noreturn]] void __real__ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE(
    void* thrown);
extern "C" [[noreturn, gnu::visibility("default")]] void
__wrap__ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE(void* thrown) {
  ++faults::so_far.exceptions;
  __real__ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE(thrown);
}

extern "C" void* __real__Znwm(std::size_t size);
extern "C" [[gnu::visibility("default")]] void* __wrap__Znwm(std::size_t size) {
  ++faults::so_far.allocations;
  if (faults::allocations.refuses()) throw std::bad_alloc();
  return __real__Znwm(size);
}

// No wrapped function has more than seven parameters, each of which fits a register or a slot.
#define RATIONED(name, makes_one, refusal)                                                \
  extern "C" long __real_##name(long, long, long, long, long, long, long);                \
  extern "C" long __wrap_##name(long a, long b, long c, long d, long e, long f, long g) { \
    const bool refused = (makes_one) && faults::descriptors.refuses();                    \
    if (!refused) return __real_##name(a, b, c, d, e, f, g);                              \
    errno = EMFILE;                                                                       \
    return refusal;                                                                       \
  }

RATIONED(socket, true, -1)
RATIONED(socketpair, true, -1)
RATIONED(eventfd, true, -1)
RATIONED(epoll_create1, true, -1)
RATIONED(pipe2, true, -1)
RATIONED(open64, true, -1)
RATIONED(openat64, true, -1)
RATIONED(opendir, true, 0)
RATIONED(inotify_init1, true, -1)
RATIONED(fcntl64, static_cast<int>(b) == F_DUPFD_CLOEXEC, -1)
