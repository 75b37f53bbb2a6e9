#pragma once

#include <concepts>
#include <utility>

namespace rondo::detail {

template <class T>
concept has_ref_members = requires(T& handle) {
  { handle.has_ref() } -> std::same_as<bool>;
  handle.ref();
  handle.unref();
};

/// Gives `Self` its `ref` and `unref`, which say whether waiting on it keeps the loop alive.
/// `Owner` is `Self` or a base of it, with a `set_ref(bool)` that this class may call.
template <class Self, class Owner = Self>
class ref_control {
 public:
  void ref() { static_cast<Owner&>(*this).set_ref(true); }
  void unref() & { static_cast<Owner&>(*this).set_ref(false); }

  /// For a temporary, as in `sleep(1s).unref()`.
  [[nodiscard]] Self unref() && {
    unref();
    return std::move(static_cast<Self&>(*this));
  }
};

}  // namespace rondo::detail
