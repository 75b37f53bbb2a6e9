#pragma once

#include <exception>
#include <rondo/base/ref_ptr.hpp>

namespace rondo::detail {

/// What a task inherits from whoever started it: a chain of domains and task-local values,
/// innermost first.
class context : public ref_counted {
 public:
  context() noexcept = default;
  context(context&&) = delete;
  // Not by recursion: a task that starts its successor inside a scope makes the chain long.
  ~context() override {
    while (outer && outer->has_one_owner()) outer = std::move(outer->outer);
  }

  /// True if this link is a domain, and has dealt with the failure.
  virtual bool handle(const std::exception_ptr& /*failure*/) { return false; }
  /// The same for a failure beside the one that was thrown.
  virtual bool handle_secondary(const std::exception_ptr& failure) { return handle(failure); }
  /// True if nothing inside this link could ever see `other`.
  [[nodiscard]] virtual bool hides(context& /*other*/) const noexcept { return false; }
  /// The value that this link holds for the task-local `key`, or null.
  [[nodiscard]] virtual void* find(const void* /*key*/) noexcept { return nullptr; }

  ref_ptr<context> outer;
};

}  // namespace rondo::detail
