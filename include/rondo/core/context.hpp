#pragma once

#include <cstdint>
#include <exception>
#include <rondo/base/ref_ptr.hpp>

namespace rondo {

enum class failure_kind : std::uint8_t {
  /// It escaped a task that nobody awaits.
  unhandled,
  /// It came beside the outcome that an awaiter got, as when two children of a `when_all` fail.
  secondary,
};

}  // namespace rondo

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
  virtual bool handle(const std::exception_ptr& /*failure*/, failure_kind /*kind*/) {
    return false;
  }
  /// Called when a task of this context begins the first operation on a descriptor's state.
  virtual void on_first_use(const ref_counted& /*state*/) noexcept {}

  /// Makes this the innermost link of `chain`, which may be null.
  virtual void attach_to(context* chain) { outer = ref_ptr(chain); }

  /// Whether this link holds a task-local value and nothing else.
  [[nodiscard]] virtual bool is_binding() const noexcept { return false; }
  /// The value that this link holds for the task-local `key`, or null.
  [[nodiscard]] virtual void* find(const void* /*key*/) noexcept { return nullptr; }

  ref_ptr<context> outer;
};

}  // namespace rondo::detail
