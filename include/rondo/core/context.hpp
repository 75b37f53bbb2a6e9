#pragma once

#include <exception>
#include <rondo/base/ref_ptr.hpp>

namespace rondo::detail {

/// What a task inherits from whoever started it: a chain of domains and task-local values,
/// innermost first.
class context : public ref_counted {
 public:
  /// True if this link is a domain, and has dealt with the failure.
  virtual bool handle(const std::exception_ptr& /*failure*/) { return false; }
  /// The value that this link holds for the task-local `key`, or null.
  [[nodiscard]] virtual void* find(const void* /*key*/) noexcept { return nullptr; }

  ref_ptr<context> outer;
};

}  // namespace rondo::detail
