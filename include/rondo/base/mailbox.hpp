#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <cstddef>
#include <rondo/base/error.hpp>
#include <rondo/base/intrusive_list.hpp>
#include <rondo/base/unique_fd.hpp>

namespace rondo::detail {

/// Something that another thread hands to a loop.
class posted_message : public list_hook<posted_message> {
 public:
  /// Runs on the loop's thread, in the poll phase.
  virtual void deliver() noexcept = 0;

 protected:
  posted_message() noexcept = default;
  posted_message(posted_message&&) noexcept = default;
  ~posted_message() = default;

 private:
  friend class mailbox;
  posted_message* earlier_ = nullptr;
};

/// A lock-free stack of messages for one loop. Senders share its ownership, since the loop may end
/// as soon as it has their message, while they have yet to write to the eventfd.
class mailbox {
 public:
  mailbox() : wakeup_(own_new_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {}

  /// From any thread. False, with the message left to the caller, once the loop has ended.
  bool post(posted_message& item) noexcept {
    posted_message* newest = newest_.load(std::memory_order_relaxed);
    do {
      if (newest == &closed_) return false;
      item.earlier_ = newest;
    } while (!newest_.compare_exchange_weak(newest, &item, std::memory_order_release,
                                            std::memory_order_relaxed));
    if (newest == nullptr) wake();
    return true;
  }

  void wake() const noexcept { ::eventfd_write(wakeup_.get(), 1); }

  /// An eventfd that signals an edge at each `wake`, and is never read.
  [[nodiscard]] int wakeup_fd() const noexcept { return wakeup_.get(); }

  [[nodiscard]] bool empty() const noexcept {
    const posted_message* const newest = newest_.load(std::memory_order_relaxed);
    return newest == nullptr || newest == &closed_;
  }

  /// All that has arrived, oldest first.
  [[nodiscard]] intrusive_list<posted_message> collect() noexcept {
    intrusive_list<posted_message> messages;
    if (empty()) return messages;
    posted_message* item = newest_.exchange(nullptr, std::memory_order_acquire);
    for (; item != nullptr; item = item->earlier_) messages.push_front(*item);
    return messages;
  }

  /// Refuses further messages, unless one is waiting.
  [[nodiscard]] bool close_if_empty() noexcept {
    posted_message* expected = nullptr;
    return newest_.compare_exchange_strong(expected, &closed_) || expected == &closed_;
  }

  /// Pool jobs that were submitted to reply here, and those that have replied or been withdrawn.
  std::size_t jobs_sent = 0;
  std::atomic<std::size_t> jobs_back = 0;

 private:
  struct marker final : posted_message {
    void deliver() noexcept override {}
  };

  std::atomic<posted_message*> newest_ = nullptr;
  marker closed_;
  unique_fd wakeup_;
};

}  // namespace rondo::detail
