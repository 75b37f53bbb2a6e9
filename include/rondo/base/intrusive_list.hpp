#pragma once

#include <concepts>
#include <cstddef>
#include <utility>

namespace rondo::detail {

/// An object's place in one list at a time. `Tag` tells several hooks of one object apart.
/// A copy starts outside any list, and a destroyed object leaves its list.
template <class Tag>
class list_hook {
 public:
  list_hook() noexcept = default;
  list_hook(const list_hook& /*other*/) noexcept {}
  list_hook& operator=(const list_hook&) = delete;
  ~list_hook() { unlink(); }

  [[nodiscard]] bool linked() const noexcept { return next_ != nullptr; }

  void unlink() noexcept {
    if (next_ == nullptr) [[likely]]
      return;
    previous_->next_ = next_;
    next_->previous_ = previous_;
    next_ = nullptr;
  }

 protected:
  /// For a hook that is in no list.
  void take_place_of(list_hook& other) noexcept {
    if (!other.linked()) return;
    previous_ = other.previous_;
    next_ = std::exchange(other.next_, nullptr);
    previous_->next_ = next_->previous_ = this;
  }

 private:
  template <class, class>
  friend class intrusive_list;

  list_hook* previous_ = nullptr;
  list_hook* next_ = nullptr;
};

/// A circular list that neither allocates nor owns.
template <class T, class Tag = T>
class intrusive_list {
  using hook = list_hook<Tag>;

 public:
  class iterator {
   public:
    explicit iterator(hook* at) noexcept : at_(at) {}
    T& operator*() const noexcept { return static_cast<T&>(*at_); }
    iterator& operator++() noexcept {
      at_ = at_->next_;
      return *this;
    }
    bool operator==(const iterator&) const = default;

   private:
    hook* at_;
  };

  intrusive_list() noexcept { reset(); }
  intrusive_list(intrusive_list&& other) noexcept : intrusive_list() { splice_back(other); }
  intrusive_list& operator=(intrusive_list&&) = delete;
  ~intrusive_list() {
    while (!empty()) head_.next_->unlink();
  }

  [[nodiscard]] bool empty() const noexcept { return head_.next_ == &head_; }
  [[nodiscard]] T& front() const noexcept { return static_cast<T&>(*head_.next_); }
  [[nodiscard]] T& back() const noexcept { return static_cast<T&>(*head_.previous_); }
  [[nodiscard]] iterator begin() const noexcept { return iterator(head_.next_); }
  [[nodiscard]] iterator end() const noexcept { return iterator(head_.previous_->next_); }

  /// Both take `item` out of the list that it was in.
  void push_back(T& item) noexcept { insert_before(head_, item); }
  void push_front(T& item) noexcept {
    static_cast<hook&>(item).unlink();
    insert_before(*head_.next_, item);
  }

  /// Null if the list is empty.
  T* pop_front() noexcept {
    hook* const first = head_.next_;
    if (first == &head_) return nullptr;
    head_.next_ = first->next_;
    head_.next_->previous_ = &head_;
    first->next_ = nullptr;
    return static_cast<T*>(first);
  }

  void splice_back(intrusive_list& other) noexcept {
    if (other.empty()) return;
    other.head_.next_->previous_ = head_.previous_;
    head_.previous_->next_ = other.head_.next_;
    other.head_.previous_->next_ = &head_;
    head_.previous_ = other.head_.previous_;
    other.reset();
  }

  /// A stable merge sort.
  template <std::predicate<const T&, const T&> Less>
  void sort(Less less) noexcept {
    if (!in_order(less)) merge_sort(less);
  }

 private:
  // Inlined into itself, it is the largest function of a small program.
  [[gnu::noinline]] void merge_sort(auto less) noexcept {
    intrusive_list left;
    intrusive_list right;
    while (!empty()) {
      left.push_back(front());
      if (!empty()) right.push_front(back());
    }
    left.sort(less);
    right.sort(less);
    while (!left.empty() && !right.empty())
      push_back(less(right.front(), left.front()) ? right.front() : left.front());
    splice_back(left);
    splice_back(right);
  }

  bool in_order(auto less) const noexcept {
    for (hook* at = head_.next_; at->next_ != &head_ && at != &head_; at = at->next_)
      if (less(static_cast<T&>(*at->next_), static_cast<T&>(*at))) return false;
    return true;
  }

  void reset() noexcept { head_.previous_ = head_.next_ = &head_; }

  static void insert_before(hook& position, hook& item) noexcept {
    item.unlink();
    item.previous_ = position.previous_;
    item.next_ = &position;
    position.previous_->next_ = &item;
    position.previous_ = &item;
  }

  hook head_;
};

}  // namespace rondo::detail
