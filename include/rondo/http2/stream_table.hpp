#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace rondo::http2::internal {

class stream_events;

/// A connection's open streams. Ids only go up, so an array stays sorted with no work.
class stream_table {
 public:
  struct entry {
    std::int32_t id;
    /// Null once it was removed. Such gaps are closed when they are most of the array.
    stream_events* stream;
  };

  /// `id` must be above all the others.
  void add(std::int32_t id, stream_events& stream) {
    if (entries_.size() > 2 * count_ + 16)
      std::erase_if(entries_, [](const entry& each) { return each.stream == nullptr; });
    entries_.push_back({id, &stream});
    ++count_;
  }

  /// Null if there is none.
  [[nodiscard]] stream_events* find(std::int32_t id) const noexcept {
    const std::size_t index = index_of(id);
    return index < entries_.size() ? entries_[index].stream : nullptr;
  }

  /// Gives what `find` would have.
  stream_events* remove(std::int32_t id) noexcept {
    const std::size_t index = index_of(id);
    if (index == entries_.size() || entries_[index].stream == nullptr) return nullptr;
    --count_;
    return std::exchange(entries_[index].stream, nullptr);
  }

  /// Only `add` makes this invalid.
  [[nodiscard]] const std::vector<entry>& entries() const noexcept { return entries_; }

 private:
  [[nodiscard]] std::size_t index_of(std::int32_t id) const noexcept {
    if (entries_.empty()) return 0;
    // Ids go up by two, and the newest seldom have any missing between them.
    const std::size_t guess =
        entries_.size() - 1 - static_cast<std::size_t>(entries_.back().id - id) / 2;
    if (guess < entries_.size() && entries_[guess].id == id) return guess;
    const auto found = std::ranges::lower_bound(entries_, id, {}, &entry::id);
    return found != entries_.end() && found->id == id
               ? static_cast<std::size_t>(found - entries_.begin())
               : entries_.size();
  }

  std::vector<entry> entries_;
  std::size_t count_ = 0;
};

}  // namespace rondo::http2::internal
