#pragma once

#include <exception>
#include <rondo/base/error.hpp>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/operation.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo::detail {

/// Awaits as usual. But if `awaited` fails or is cancelled, the task ends with that outcome and
/// nothing is thrown in it: its `catch` blocks are passed by, and its locals are destroyed. Only a
/// task that awaits this one in the plain way pays for an exception.
template <awaitable T>
  requires(!operation_type<std::remove_reference_t<T>> || !std::is_reference_v<T>)
[[nodiscard]] propagated<operation_of<T>> propagate(T&& awaited) {
  return propagated<operation_of<T>>([&] { return to_operation(std::forward<T>(awaited)); });
}

/// The same for an operation that stays where it is.
template <operation_type Operation>
[[nodiscard]] propagated<Operation&> propagate(Operation& awaited) {
  return propagated<Operation&>([&]() -> Operation& { return awaited; });
}

class failed_operation final : public operation {
 public:
  explicit failed_operation(const error& failure) noexcept {
    start_even_if_cancelled();
    const std::error_code code = failure.code();
    if (code.category() == std::system_category()) set_error(code.value());
    if (code.category() == errc_category_instance) set_error(static_cast<errc>(code.value()));
    set_exception(std::make_exception_ptr(failure));
  }

  [[nodiscard]] std::string describe() const override { return "fail"; }

 private:
  bool start() override { return true; }
};

/// `throw failure`, in the manner of `propagate`.
[[nodiscard]] inline propagated<failed_operation> fail_with(const error& failure) noexcept {
  return propagated<failed_operation>([&] { return failed_operation(failure); });
}

}  // namespace rondo::detail
