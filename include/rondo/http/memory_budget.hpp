#pragma once

#include <cstddef>
#include <rondo/base/buffer.hpp>
#include <rondo/core/heap_trimmer.hpp>
#include <rondo/lowlevel/operation.hpp>

namespace rondo::http {

/// Bounds what all the connections of one server hold in memory. Nobody waits for it, so requests
/// that each hold a part cannot deadlock.
class memory_budget final : public lowlevel::ref_counted {
 public:
  explicit memory_budget(std::size_t limit) noexcept : limit_(limit) {}

  /// Whether over half is taken, so that those who hold a part for long should give it up.
  [[nodiscard]] bool is_tight() const noexcept { return used_ > limit_ / 2; }

  /// One holder's part, given back when this is destroyed.
  class share {
   public:
    /// With no budget, any size fits.
    explicit share(memory_budget* from = nullptr) noexcept : budget_(from) {}
    share(share&&) = delete;
    ~share() {
      if (size_ > 0) release();
    }

    /// False, with nothing held any more, if there is no room for `size` bytes. Large holders leave
    /// an eighth to small ones, and one that is alone is bound only by its own limit.
    [[nodiscard]] bool resize(std::size_t size, bool counts_as_large = false) noexcept {
      if (!budget_) return true;
      const std::size_t others = budget_->used_ - size_;
      const std::size_t reserved =
          counts_as_large || size > buffer::receive_size ? budget_->limit_ / 8 : 0;
      const bool fits = others == 0 || others + size <= budget_->limit_ - reserved;
      budget_->used_ = others + size;
      size_ = size;
      if (!fits) release();
      return fits;
    }

    void release() noexcept {
      if (size_ > buffer::receive_size / 4) note_freed_memory(size_);
      if (budget_) budget_->used_ -= size_;
      size_ = 0;
    }

   private:
    lowlevel::ref_ptr<memory_budget> budget_;
    std::size_t size_ = 0;
  };

 private:
  std::size_t limit_;
  std::size_t used_ = 0;
};

}  // namespace rondo::http
