#pragma once

#include <concepts>
#include <memory>
#include <rondo/base/block_cache.hpp>
#include <type_traits>
#include <utility>

namespace rondo::detail {

/// A function object of any type. Unlike `std::function`, it takes one that cannot be copied.
template <class Result, class... Parameters>
class callable : public pooled {
 public:
  using pointer = std::unique_ptr<callable>;

  template <std::invocable<Parameters...> F>
  [[nodiscard]] static pointer make(F&& function) {
    return pointer(new holder<std::decay_t<F>>(std::forward<F>(function)));
  }

  callable(callable&&) = delete;
  virtual ~callable() = default;

  virtual Result operator()(Parameters... arguments) = 0;

 private:
  template <class F>
  class holder;

  callable() noexcept = default;
};

template <class Result, class... Parameters>
template <class F>
class callable<Result, Parameters...>::holder final : public callable {
 public:
  explicit holder(F&& function) : function_(std::move(function)) {}

  Result operator()(Parameters... arguments) override {
    return function_(std::forward<Parameters>(arguments)...);
  }

 private:
  F function_;
};

}  // namespace rondo::detail
