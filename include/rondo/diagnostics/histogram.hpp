#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <rondo/base/clock.hpp>

namespace rondo::detail {

/// Counts durations in buckets that are a sixteenth of their size wide.
class histogram {
 public:
  void add(duration length) noexcept {
    length = std::max(length, duration::zero());
    ++counts_[bucket_of(static_cast<std::uint64_t>(length.count()))];
    ++count_;
    sum_ += length;
    most_ = std::max(most_, length);
  }

  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }
  [[nodiscard]] duration sum() const noexcept { return sum_; }

  /// What `fraction` of the samples are within; never too low.
  [[nodiscard]] duration percentile(double fraction) const noexcept {
    const auto wanted =
        static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(count_)));
    std::uint64_t seen = 0;
    std::size_t bucket = 0;
    while (bucket + 1 < counts_.size() && (seen += counts_[bucket]) < wanted) ++bucket;
    return std::min(duration(highest_in(bucket)), most_);
  }

 private:
  static constexpr std::size_t steps = 16;

  // Like a float: an exponent, and the four bits that follow the leading one.
  static std::size_t bucket_of(std::uint64_t value) noexcept {
    const auto shift = static_cast<std::size_t>(std::bit_width(value / (2 * steps)));
    return shift * steps + (value >> shift);
  }
  static std::uint64_t highest_in(std::size_t bucket) noexcept {
    const std::size_t shift = std::max<std::size_t>(bucket / steps, 1) - 1;
    return ((bucket - shift * steps + 1) << shift) - 1;
  }

  std::array<std::uint64_t, 60 * steps> counts_{};
  std::uint64_t count_ = 0;
  duration sum_{};
  duration most_{};
};

}  // namespace rondo::detail
