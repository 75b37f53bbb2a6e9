#pragma once

#include <concepts>
#include <memory>
#include <rondo/lowlevel/operation.hpp>
#include <typeinfo>
#include <utility>

namespace rondo::http::internal {

/// The values that were set on one request, newest first.
class request_values {
 public:
  template <std::move_constructible T>
  T& add(T value) {
    auto made = std::make_unique<holder<T>>(std::move(value));
    T& stored = made->value;
    made->older = std::move(newest_);
    newest_ = std::move(made);
    return stored;
  }

  /// The newest `T` for which `accept` gives true, or null.
  template <class T, std::predicate<T&> Accept>
  T* find(Accept accept) const {
    for (node* each = newest_.get(); each != nullptr; each = each->older.get())
      if (each->type() == typeid(T) && accept(static_cast<holder<T>*>(each)->value))
        return std::addressof(static_cast<holder<T>*>(each)->value);
    return nullptr;
  }

  [[nodiscard]] bool empty() const noexcept { return newest_ == nullptr; }

 private:
  struct node : lowlevel::pooled {
    virtual ~node() = default;
    [[nodiscard]] virtual const std::type_info& type() const noexcept = 0;

    std::unique_ptr<node> older;
  };

  template <class T>
  struct holder final : node {
    explicit holder(T&& given) : value(std::move(given)) {}
    [[nodiscard]] const std::type_info& type() const noexcept override { return typeid(T); }

    T value;
  };

  std::unique_ptr<node> newest_;
};

}  // namespace rondo::http::internal
