#pragma once

#include <concepts>
#include <cstddef>
#include <rondo/base/block_cache.hpp>
#include <utility>

namespace rondo::detail {

/// State that a handle shares with its operations, within one thread.
class ref_counted : public pooled {
 public:
  ref_counted() noexcept = default;
  ref_counted(ref_counted&&) = delete;
  virtual ~ref_counted() = default;

  [[nodiscard]] bool has_one_owner() const noexcept { return owners_ == 1; }
  void add_owner() noexcept { ++owners_; }
  [[gnu::always_inline]] void drop_owner() noexcept {
    if (--owners_ == 0) destroy();
  }

 private:
  // Inlined, this makes GCC see a use after free in every second release.
  [[gnu::noinline]] void destroy() noexcept { delete this; }

  std::size_t owners_ = 0;
};

/// Like `std::shared_ptr`, in one word and without atomics.
template <class T>
class ref_ptr {
 public:
  ref_ptr() noexcept = default;
  explicit ref_ptr(T* object) noexcept : object_(object) {
    if (object_ != nullptr) object_->add_owner();
  }
  ref_ptr(const ref_ptr& other) noexcept : ref_ptr(other.object_) {}
  ref_ptr(ref_ptr&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  template <std::derived_from<T> Derived>
  ref_ptr(const ref_ptr<Derived>& other) noexcept : ref_ptr(other.get()) {}
  ref_ptr& operator=(ref_ptr other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~ref_ptr() {
    if (object_ != nullptr) object_->drop_owner();
  }

  [[nodiscard]] T* get() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  T* operator->() const noexcept { return object_; }
  explicit operator bool() const noexcept { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

template <std::derived_from<ref_counted> T, class... Args>
[[nodiscard]] ref_ptr<T> make_ref(Args&&... args) {
  return ref_ptr<T>(new T(std::forward<Args>(args)...));
}

}  // namespace rondo::detail
