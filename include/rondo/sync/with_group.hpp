#pragma once

#include <concepts>
#include <optional>
#include <rondo/core/call.hpp>
#include <rondo/core/task.hpp>
#include <rondo/sync/group.hpp>
#include <type_traits>
#include <utility>

namespace rondo {
namespace detail {

template <class F, class... Args>
using group_call_result = std::invoke_result_t<std::decay_t<F>, group&, std::decay_t<Args>...>;

}  // namespace detail

/// A coroutine, or a plain function that only spawns, taking a `group&` and then `Args`.
template <class F, class... Args>
concept group_function = awaitable<detail::group_call_result<F, Args...>> ||
                         std::is_void_v<detail::group_call_result<F, Args...>>;

namespace detail {

/// Unlike `call_operation`, it keeps the function to the end: the children may use its captures.
template <class F, class... Args>
class [[nodiscard]] group_operation final : public group_state {
  using call = bound_call<F, Args...>;

  static auto make_body(call& function, group& children) {
    if constexpr (std::is_void_v<group_call_result<F, Args...>>)
      return invoke_in_task(function, children);
    else
      return function.make_task(children);
  }
  using value_type = typename std::invoke_result_t<decltype(&make_body), call&, group&>::value_type;

 public:
  template <class... Parts>
  explicit group_operation(group_options options, Parts&&... parts)
      : group_state(options), call_(std::in_place, std::forward<Parts>(parts)...) {}
  group_operation(group_operation&& other)
      : group_state(static_cast<group_state&&>(other)), call_(std::move(other.call_)) {}
  ~group_operation() = default;

  value_type value() { return body_.value(); }

 private:
  struct body_maker {
    task<value_type> operator()() const { return make_body(self->call_, self->children_); }
    group_operation* self;
  };

  bool start() override { return launch(body_); }

  call call_;
  group children_ = access::make<group>(static_cast<group_state&>(*this));
  call_operation<body_maker> body_{std::in_place, body_maker{this}};
};

template <class F, class... Args>
using group_operation_for = group_operation<std::decay_t<F>, std::decay_t<Args>...>;

}  // namespace detail

/// Runs `function(group&, args...)`, waits for every child that was spawned into the group, and
/// gives the function's value. No child outlives the await, so children may borrow the caller's
/// locals, though not the function's own. The first failure cancels the rest and is rethrown.
template <class F, class... Args>
  requires group_function<F, Args...>
detail::group_operation_for<F, Args...> with_group(group_options options, F&& function,
                                                   Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  return detail::group_operation_for<F, Args...>(options, std::forward<F>(function),
                                                 std::forward<Args>(args)...);
}

template <class F, class... Args>
  requires group_function<F, Args...>
detail::group_operation_for<F, Args...> with_group(F&& function, Args&&... args) {
  return with_group(group_options{}, std::forward<F>(function), std::forward<Args>(args)...);
}

}  // namespace rondo
