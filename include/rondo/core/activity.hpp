#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <rondo/base/intrusive_list.hpp>
#include <rondo/core/phase.hpp>
#include <source_location>
#include <string>
#include <string_view>

// How diagnostics learn what a loop is doing.

namespace rondo::detail {

/// Written by one thread and read by any, at the cost of a plain variable.
template <class T>
  requires std::atomic<T>::is_always_lock_free
class published {
 public:
  operator T() const noexcept { return value_.load(std::memory_order_relaxed); }
  [[gnu::always_inline]] published& operator=(T value) noexcept {
    value_.store(value, std::memory_order_relaxed);
    return *this;
  }

 private:
  std::atomic<T> value_{T{}};
};

/// All of it refers to static data, so another thread may read it at any time.
struct activity {
  published<phase> current_phase;
  /// Goes up when the loop starts to poll and when it stops, so it is odd while the loop waits.
  published<std::uint64_t> poll_edges;
  /// The running task's outermost and innermost coroutines; empty between tasks.
  published<std::source_location> task;
  published<std::source_location> function;
};

/// A function's qualified name, without its result, parameters and template arguments.
constexpr std::string_view short_name(std::string_view signature) noexcept {
  signature = signature.substr(0, signature.find(" ["));
  if (signature.ends_with(") const")) signature.remove_suffix(std::string_view(" const").size());
  std::size_t end = signature.size();
  int depth = 0;
  for (std::size_t at = end; at-- > 0;) {
    const char each = signature[at];
    depth += (each == ')' || each == '>' ? 1 : 0) - (each == '(' || each == '<' ? 1 : 0);
    if (depth == 0 && each == '(' && end == signature.size() && signature.back() == ')') end = at;
    if (depth == 0 && each == ' ') return signature.substr(at + 1, end - at - 1);
  }
  return signature.substr(0, end);
}

inline std::string_view short_name(const std::source_location& function) noexcept {
  return short_name(function.function_name());
}

struct activity_snapshot {
  [[nodiscard]] bool waiting() const noexcept { return poll_edges % 2 == 1; }

  [[nodiscard]] std::string describe() const {
    if (ended) return "the loop has ended";
    std::string text = std::string("in the ") + to_string(current_phase) + " phase";
    if (function.line() == 0) return waiting() ? "the loop is waiting" : text + ", between tasks";
    text.append(", in ").append(short_name(function)).append(" (").append(function.file_name());
    return text.append("), of the task ").append(short_name(task));
  }

  bool ended = true;
  phase current_phase = phase::main;
  std::uint64_t poll_edges = 1;
  std::source_location task;
  std::source_location function;
};

/// Another thread's view of a loop's activity. It may outlive the loop.
class activity_window {
 public:
  explicit activity_window(const activity& seen) noexcept : seen_(&seen) {}

  [[nodiscard]] activity_snapshot look() {
    const std::lock_guard guard(mutex_);
    if (seen_ == nullptr) return {};
    return {false, seen_->current_phase, seen_->poll_edges, seen_->task, seen_->function};
  }

  void close() noexcept {
    const std::lock_guard guard(mutex_);
    seen_ = nullptr;
  }

 private:
  std::mutex mutex_;
  const activity* seen_;
};

/// Is told, on the loop's thread, of each step. With none, that costs the loop one test.
class observer : public list_hook<observer> {
 public:
  /// The loop enters `which`, or within it starts or stops waiting.
  virtual void on_turn(phase which, bool waiting) noexcept = 0;
  /// Calls of these two may nest.
  virtual void on_resume(const std::source_location& /*function*/) noexcept {}
  virtual void on_suspend() noexcept {}

 protected:
  ~observer() = default;
};

}  // namespace rondo::detail
