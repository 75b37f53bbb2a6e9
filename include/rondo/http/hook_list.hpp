#pragma once

#include <concepts>
#include <functional>
#include <rondo/lowlevel/operation.hpp>
#include <utility>

namespace rondo::http::internal {

/// Functions to call with one `Argument`, the newest first. It takes one word.
template <class Argument>
class hook_list {
 public:
  template <std::invocable<Argument> F>
  void add(F function) {
    hooks_ = erased::make(
        [function = std::move(function), older = std::move(hooks_)](Argument given) mutable {
          std::invoke(function, given);
          if (older) (*older)(given);
        });
  }

  void operator()(Argument given) const {
    if (hooks_) (*hooks_)(given);
  }

  [[nodiscard]] bool empty() const noexcept { return hooks_ == nullptr; }

 private:
  using erased = lowlevel::callable<void, Argument>;

  typename erased::pointer hooks_;
};

}  // namespace rondo::http::internal
