#pragma once

#include <exception>
#include <rondo/base/result.hpp>
#include <rondo/core/awaitable.hpp>
#include <system_error>
#include <utility>

namespace rondo {
namespace detail {

template <operation_type Inner>
class [[nodiscard]] result_operation final : public wrapper<Inner> {
  using result_type = result<value_of<Inner>>;

 public:
  explicit result_operation(Inner&& inner) : wrapper<Inner>(std::move(inner)) {}

  result_type value() {
    if (this->inner().failed()) return result_type::failure(code_);
    return take_value(this->inner());
  }

 private:
  void on_inner_finished() noexcept override {
    const Inner& finished = this->inner();
    this->set_cancelled(finished.was_cancelled());
    if (!finished.failed()) return;
    code_ = finished.error_code();
    try {
      if (!code_) std::rethrow_exception(finished.failure());
    } catch (const std::system_error& known) {
      code_ = known.code();
    } catch (...) {
      this->adopt_outcome(finished);
    }
  }

  std::error_code code_;
};

}  // namespace detail

/// Gives a `result` instead of throwing a `std::system_error`; for a single operation nothing is
/// thrown at all. Cancellation and other exceptions pass through.
template <awaitable T>
[[nodiscard]] detail::result_operation<detail::operation_of<T>> as_result(T&& awaited) {
  return detail::result_operation(detail::to_operation(std::forward<T>(awaited)));
}

}  // namespace rondo
