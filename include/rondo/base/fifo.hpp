#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace rondo::detail {

/// A queue in a ring that grows on demand and, unlike `std::deque`, then stops allocating.
template <std::move_constructible T>
class fifo {
 public:
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] T& operator[](std::size_t index) noexcept { return *place(index); }

  /// Leaves `value` alone if there is no memory.
  [[gnu::always_inline]] void push(T&& value) {
    if (size_ == capacity_) grow();
    place(size_).emplace(std::move(value));
    ++size_;
  }

  void pop() noexcept {
    place(0).reset();
    ++first_;
    --size_;
  }

 private:
  std::optional<T>& place(std::size_t index) noexcept {
    return places_[(first_ + index) & (capacity_ - 1)];
  }

  [[gnu::noinline]] void grow() {
    std::vector<std::optional<T>> larger(std::max<std::size_t>(4, 2 * capacity_));
    for (std::size_t index = 0; index < size_; ++index)
      larger[index].emplace(std::move_if_noexcept((*this)[index]));
    places_ = std::move(larger);
    capacity_ = places_.size();
    first_ = 0;
  }

  std::vector<std::optional<T>> places_;
  std::size_t capacity_ = 0;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
};

}  // namespace rondo::detail
