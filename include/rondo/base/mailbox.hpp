#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <cstddef>
#include <rondo/base/error.hpp>
#include <rondo/base/intrusive_list.hpp>
#include <rondo/base/unique_fd.hpp>

namespace rondo::detail {

/// Something that another thread hands to a loop.
class letter : public list_hook<letter> {
 public:
  /// Runs on the loop's thread, in the poll phase.
  virtual void deliver() noexcept = 0;

 protected:
  letter() noexcept = default;
  letter(letter&&) noexcept = default;
  ~letter() = default;

 private:
  friend class mailbox;
  letter* earlier_ = nullptr;
};

/// A loop's lock-free inbox. Senders share its ownership, since the loop may end as soon as it
/// has their letter, while they have yet to ring the bell.
class mailbox {
 public:
  mailbox() : bell_(own_new_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {}

  /// From any thread. False, with the letter left to the caller, once the loop has ended.
  bool post(letter& item) noexcept {
    letter* newest = newest_.load(std::memory_order_relaxed);
    do {
      if (newest == &closed_) return false;
      item.earlier_ = newest;
    } while (!newest_.compare_exchange_weak(newest, &item, std::memory_order_release,
                                            std::memory_order_relaxed));
    if (newest == nullptr) ring();
    return true;
  }

  void ring() const noexcept { ::eventfd_write(bell_.get(), 1); }

  /// Signals an edge at each ring, and is never read.
  [[nodiscard]] int bell() const noexcept { return bell_.get(); }

  [[nodiscard]] bool empty() const noexcept {
    const letter* const newest = newest_.load(std::memory_order_relaxed);
    return newest == nullptr || newest == &closed_;
  }

  /// All that has arrived, oldest first.
  [[nodiscard]] intrusive_list<letter> collect() noexcept {
    intrusive_list<letter> letters;
    if (empty()) return letters;
    letter* item = newest_.exchange(nullptr, std::memory_order_acquire);
    for (; item != nullptr; item = item->earlier_) letters.push_front(*item);
    return letters;
  }

  /// Refuses further letters, unless one is waiting.
  [[nodiscard]] bool close_if_empty() noexcept {
    letter* expected = nullptr;
    return newest_.compare_exchange_strong(expected, &closed_) || expected == &closed_;
  }

  /// Pool jobs that were submitted to reply here, and those that have replied or been withdrawn.
  std::size_t jobs_sent = 0;
  std::atomic<std::size_t> jobs_back = 0;

 private:
  struct marker final : letter {
    void deliver() noexcept override {}
  };

  std::atomic<letter*> newest_ = nullptr;
  marker closed_;
  unique_fd bell_;
};

}  // namespace rondo::detail
