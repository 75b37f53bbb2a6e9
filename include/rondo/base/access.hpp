#pragma once

#include <utility>

namespace rondo::detail {

/// Lets the library call the private constructors of public types, which name it as their friend.
struct access {
  template <class T, class... Args>
  [[nodiscard, gnu::always_inline]] static T make(Args&&... args) {
    return T(std::forward<Args>(args)...);
  }
};

}  // namespace rondo::detail
