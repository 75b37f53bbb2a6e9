#pragma once

#include <rondo/core/awaitable.hpp>
#include <utility>

namespace rondo {
namespace detail {

template <operation_type Inner>
class [[nodiscard]] shield_operation final : public wrapper<Inner> {
 public:
  shield_operation(std::in_place_t /*tag*/, Inner&& inner) : wrapper<Inner>(std::move(inner)) {}

 private:
  [[nodiscard]] const char* label() const noexcept override { return "shield"; }

  bool start() override {
    return this->begin_inner(this->cancel_requested() && this->loop().shields_broken());
  }
  void on_cancel() noexcept override {
    if (this->loop().shields_broken()) this->inner().cancel();
  }
};

}  // namespace detail

/// Runs `awaited` to its end even if the caller is, or already was, cancelled. The caller's next
/// await then throws. To bound it, put the timeout inside: `shield(with_timeout(d, x))`.
template <awaitable T>
detail::shield_operation<detail::operation_of<T>> shield(T&& awaited) {
  return {std::in_place, detail::to_operation(std::forward<T>(awaited))};
}

}  // namespace rondo
