#pragma once

#include <rondo/time/now.hpp>

namespace rondo::http::internal {

/// Adds its own lifetime to a total, so that a wait counts even if it is cancelled.
class stopwatch {
 public:
  explicit stopwatch(duration& total) noexcept : total_(total) {}
  stopwatch(stopwatch&&) = delete;
  ~stopwatch() { total_ += now() - began_; }

 private:
  duration& total_;
  time_point began_ = now();
};

}  // namespace rondo::http::internal
