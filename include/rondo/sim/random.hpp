#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <span>
#include <utility>

namespace rondo::sim {

/// A seeded generator, SplitMix64. It works with `<random>`, but only its own members give the same
/// numbers with every standard library.
class random_source {
 public:
  using result_type = std::uint64_t;

  explicit random_source(std::uint64_t seed) noexcept : state_(seed) {}

  static constexpr result_type min() noexcept { return 0; }
  static constexpr result_type max() noexcept { return std::numeric_limits<result_type>::max(); }

  result_type operator()() noexcept {
    std::uint64_t mixed = state_ += 0x9e37'79b9'7f4a'7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58'476d'1ce4'e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d0'49bb'1331'11eb;
    return mixed ^ (mixed >> 31);
  }

  /// From 0 to `limit - 1`.
  std::uint64_t below(std::uint64_t limit) {
    if (limit == 0) throw usage_error("rondo: no number is below 0");
    return (*this)() % limit;
  }

  bool chance(double probability) noexcept {
    return probability > 0 && static_cast<double>((*this)() >> 11) * 0x1p-53 < probability;
  }

  /// Both ends are included.
  duration between(duration least, duration most) {
    if (most < least) throw usage_error("rondo: the longest time is less than the shortest");
    const auto width = static_cast<std::uint64_t>((most - least).count());
    return least + duration(static_cast<duration::rep>(below(width + 1)));
  }

  template <std::swappable T>
  void shuffle(std::span<T> items) {
    for (std::size_t left = items.size(); left > 1; --left)
      std::ranges::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::uint64_t state_;
};

}  // namespace rondo::sim
