#pragma once

#include <concepts>
#include <rondo/core/operation.hpp>
#include <string>
#include <utility>
#include <variant>

namespace rondo::detail {

/// One of two operations, chosen at run time.
template <operation_type First, operation_type Second>
  requires std::same_as<value_of<First>, value_of<Second>>
class [[nodiscard]] either final : public operation, private waiter {
 public:
  either(First&& first) : chosen_(std::in_place_index<0>, std::move(first)) {
    start_even_if_cancelled();
  }
  either(Second&& second) : chosen_(std::in_place_index<1>, std::move(second)) {
    start_even_if_cancelled();
  }

  [[nodiscard]] std::string describe() const override {
    return const_cast<either*>(this)->chosen().describe();
  }

  const char* list_inner(std::vector<const operation*>& inner) const override {
    inner.push_back(&const_cast<either*>(this)->chosen());
    return "";
  }

  value_of<First> value() {
    if (First* const first = std::get_if<0>(&chosen_)) return first->value();
    return std::get<1>(chosen_).value();
  }

 private:
  operation& chosen() noexcept {
    if (First* const first = std::get_if<0>(&chosen_)) return *first;
    return *std::get_if<1>(&chosen_);
  }

  bool start() override {
    if (!chosen().begin(*this, cancel_requested())) return false;
    adopt_outcome(chosen());
    return true;
  }

  void on_cancel() noexcept override { chosen().cancel(); }

  void on_finished(operation& finished) noexcept override {
    adopt_outcome(finished);
    finish_now();
  }

  std::variant<First, Second> chosen_;
};

}  // namespace rondo::detail
