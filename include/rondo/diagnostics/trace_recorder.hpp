#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <rondo/core/activity.hpp>
#include <rondo/diagnostics/loop_observer.hpp>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

/// Records the phases of this thread's loop, and the tasks that run in them, from when it is made
/// until it holds `capacity` spans. Each takes 32 bytes.
class trace_recorder final : private detail::loop_observer {
 public:
  explicit trace_recorder(std::size_t capacity = 1'000'000)
      : capacity_(capacity), began_(loop_time()) {
    spans_.reserve(capacity);
    on_turn(observed()->current_phase(), false);
  }

  [[nodiscard]] bool full() const noexcept { return spans_.size() == capacity_; }

  /// In Chrome's trace format, which Perfetto and `chrome://tracing` draw.
  [[nodiscard]] std::string to_json() const {
    static_cast<void>(observed());
    const time_point present = loop_time();
    const std::string ids = ",\"pid\":" + std::to_string(::getpid()) + ",\"tid\":" + thread_id_;
    std::string json = R"({"displayTimeUnit":"ns","traceEvents":[)";
    for (const span& each : spans_) {
      json += &each == spans_.data() ? "\n" : ",\n";
      json += R"({"ph":"X","cat":")" + std::string(each.is_task ? "task" : "phase");
      json += R"(","name":)" + quoted(each.name) + ids;
      json += ",\"ts\":" + microseconds(each.begin - began_);
      json += ",\"dur\":" + microseconds(std::min(each.end, present) - each.begin) + '}';
    }
    return json + "\n]}\n";
  }

 private:
  static constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();

  struct span {
    const char* name;
    time_point begin;
    time_point end;
    /// The span that this one lies in.
    std::uint32_t outer;
    bool is_task;
  };

  void open(const char* name, bool is_task, time_point moment) noexcept {
    if (full() || spans_.size() == none) {
      unrecorded_ += is_task ? 1 : 0;
      return;
    }
    spans_.push_back({name, moment, time_point::max(), innermost_, is_task});
    innermost_ = static_cast<std::uint32_t>(spans_.size() - 1);
  }

  void close(time_point moment) noexcept {
    spans_[innermost_].end = moment;
    innermost_ = spans_[innermost_].outer;
  }

  void on_turn(phase which, bool waiting) noexcept override {
    const time_point moment = loop_time();
    if (innermost_ != none) close(moment);
    open(waiting ? "waiting" : to_string(which), false, moment);
  }

  void on_resume(const std::source_location& function) noexcept override {
    open(function.function_name(), true, loop_time());
  }

  // The tasks that were running when the recording began have no span.
  void on_suspend() noexcept override {
    if (unrecorded_ > 0)
      --unrecorded_;
    else if (innermost_ != none && spans_[innermost_].is_task)
      close(loop_time());
  }

  static std::string quoted(std::string_view name) {
    std::string text = "\"";
    for (const char each : detail::short_name(name)) {
      if (each == '"' || each == '\\') text += '\\';
      text += each;
    }
    return text + '"';
  }

  static std::string microseconds(duration length) {
    const std::string fraction = std::to_string(1000 + length.count() % 1000);
    return std::to_string(length.count() / 1000) + '.' + fraction.substr(1);
  }

  std::size_t capacity_;
  time_point began_;
  std::string thread_id_ = std::to_string(::gettid());
  std::vector<span> spans_;
  std::uint32_t innermost_ = none;
  /// Running tasks that found the recording full.
  int unrecorded_ = 0;
};

}  // namespace rondo
