#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <coroutine>
#include <cstddef>

// The sanitizers must be told of a change of stack. Without them, these are null.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned);
[[gnu::weak]] void __tsan_switch_to_fiber(void*, unsigned);
[[gnu::weak]] void __tsan_destroy_fiber(void*);
}

namespace rondo::detail {

/// Destroys one coroutine on a stack that is mapped for the purpose.
class [[gnu::visibility("default")]] spare_stack {
 public:
  [[gnu::noinline, gnu::cold]] static void destroy(std::coroutine_handle<> frame) noexcept {
    void* const memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED) return frame.destroy();
    ::mprotect(memory, guard_size, PROT_NONE);
    spare_stack(frame).run_on(memory);
    ::munmap(memory, size);
  }

 private:
  static constexpr std::size_t size = std::size_t{8} << 20;
  static constexpr std::size_t guard_size = std::size_t{64} << 10;

  explicit spare_stack(std::coroutine_handle<> frame) noexcept : frame_(frame) {}

  // `swapcontext` would do, but AddressSanitizer prints a warning when it sees that.
  void run_on(void* memory) noexcept {
    ::getcontext(&spare_);
    spare_.uc_stack = {.ss_sp = memory, .ss_flags = 0, .ss_size = size};
    spare_.uc_link = &home_;
    ::makecontext(&spare_, enter, 0);
    ::getcontext(&home_);
    if (!entered_) {
      starting_ = this;
      if (__sanitizer_start_switch_fiber != nullptr)
        __sanitizer_start_switch_fiber(&fake_stack_, spare_.uc_stack.ss_sp, size);
      if (__tsan_create_fiber != nullptr) {
        home_fiber_ = __tsan_get_current_fiber();
        spare_fiber_ = __tsan_create_fiber(0);
        __tsan_switch_to_fiber(spare_fiber_, 0);
      }
      ::setcontext(&spare_);
    }
    if (__sanitizer_finish_switch_fiber != nullptr)
      __sanitizer_finish_switch_fiber(fake_stack_, nullptr, nullptr);
    if (__tsan_create_fiber != nullptr) {
      __tsan_switch_to_fiber(home_fiber_, 0);
      __tsan_destroy_fiber(spare_fiber_);
    }
  }

  static void enter() noexcept {
    spare_stack* const self = starting_;
    starting_ = nullptr;
    self->entered_ = true;
    if (__sanitizer_finish_switch_fiber != nullptr)
      __sanitizer_finish_switch_fiber(nullptr, &self->home_bottom_, &self->home_size_);
    self->frame_.destroy();
    if (__sanitizer_start_switch_fiber != nullptr)
      __sanitizer_start_switch_fiber(nullptr, self->home_bottom_, self->home_size_);
  }

  static inline constinit thread_local spare_stack* starting_ = nullptr;

  std::coroutine_handle<> frame_;
  ucontext_t home_{};
  ucontext_t spare_{};
  volatile bool entered_ = false;
  void* fake_stack_ = nullptr;
  const void* home_bottom_ = nullptr;
  std::size_t home_size_ = 0;
  void* home_fiber_ = nullptr;
  void* spare_fiber_ = nullptr;
};

[[gnu::visibility("default")]] inline constinit thread_local std::size_t destruction_depth = 0;

/// Destroys a coroutine that may own another, and so on to any depth. Putting the inner ones off
/// would let them outlive the locals that they borrow, so the recursion moves to new stacks
/// instead.
[[gnu::noinline]] inline void destroy_nested(std::coroutine_handle<> frame) noexcept {
  constexpr std::size_t on_first_stack = 100;
  constexpr std::size_t on_each_spare = 1000;
  if (++destruction_depth % on_each_spare == on_first_stack)
    spare_stack::destroy(frame);
  else
    frame.destroy();
  --destruction_depth;
}

}  // namespace rondo::detail
