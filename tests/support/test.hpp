#pragma once

#include <dirent.h>

#include <chrono>
#include <cstddef>
#include <exception>
#include <rondo/core.hpp>
#include <rondo/time.hpp>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "support/catch.hpp"

using namespace std::chrono_literals;
using rondo::errc;
using rondo::phase;
using rondo::task;

namespace test {

#ifdef __SANITIZE_THREAD__
inline constexpr bool thread_sanitizer = true;
#elif defined(__has_feature)
inline constexpr bool thread_sanitizer = __has_feature(thread_sanitizer);
#else
inline constexpr bool thread_sanitizer = false;
#endif

/// How many entries a folder has, such as one under /proc.
inline std::size_t count_entries(const char* path) {
  std::size_t count = 0;
  DIR* const folder = ::opendir(path);
  while (const dirent* const entry = ::readdir(folder)) count += entry->d_name[0] != '.' ? 1 : 0;
  ::closedir(folder);
  return count;
}

inline std::size_t open_descriptors() { return count_entries("/proc/self/fd"); }

/// A worker thread may hold a loop's mailbox for a moment after its last reply.
inline bool descriptors_return_to(std::size_t count) {
  for (int tries = 0; tries < 2000 && open_descriptors() > count; ++tries) ::usleep(1000);
  return open_descriptors() <= count;
}

/// Called in each case's loop before its body. tests/faults/ sets it.
inline void (*prepare_loop)() = [] {};

/// Runs a test's coroutine, which must leak no descriptor.
inline void run_case(task<> (*body)(), bool virtual_time) {
  const std::size_t before = open_descriptors();
  rondo::run({.virtual_time = virtual_time}, [body] {
    prepare_loop();
    return body();
  });
  REQUIRE(descriptors_return_to(before));
}

/// How an await ended.
struct outcome {
  bool cancelled = false;
  /// Of a `std::system_error`.
  std::error_code code;
  /// Of any `std::exception`; empty if none was thrown.
  std::string what;
};

template <rondo::awaitable T>
task<outcome> outcome_of(T awaited) {
  outcome ended;
  try {
    static_cast<void>(co_await std::move(awaited));
  } catch (const rondo::cancelled&) {
    ended.cancelled = true;
  } catch (const std::system_error& failure) {
    ended.code = failure.code();
    ended.what = failure.what();
  } catch (const std::exception& failure) {
    ended.what = failure.what();
  }
  co_return ended;
}

/// Counts its own destruction, but not that of objects it was moved from.
class guard {
 public:
  explicit guard(int& destroyed) noexcept : destroyed_(&destroyed) {}
  guard(guard&& other) noexcept : destroyed_(std::exchange(other.destroyed_, nullptr)) {}
  ~guard() {
    if (destroyed_ != nullptr) ++*destroyed_;
  }

 private:
  int* destroyed_;
};

inline task<> fail_after(rondo::delay length, const char* what) {
  co_await rondo::sleep(length);
  throw std::runtime_error(what);
}

inline task<int> value_after(rondo::delay length, int value) {
  co_await rondo::sleep(length);
  co_return value;
}

inline std::string what_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& known) {
    return known.what();
  }
}

using trace = std::vector<std::string>;

}  // namespace test

#define TEST_JOIN_AGAIN(a, b) a##b
#define TEST_JOIN(a, b) TEST_JOIN_AGAIN(a, b)
#define TEST_COROUTINE(name, body, virtual_time)          \
  static task<> body();                                   \
  TEST_CASE(name) { test::run_case(body, virtual_time); } \
  static task<> body()

/// A test case whose body is a coroutine, on the real clock or on virtual time.
#define LOOP_TEST(name) TEST_COROUTINE(name, TEST_JOIN(test_body_, __COUNTER__), false)
#define VIRTUAL_TEST(name) TEST_COROUTINE(name, TEST_JOIN(test_body_, __COUNTER__), true)
