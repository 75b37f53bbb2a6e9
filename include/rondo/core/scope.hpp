#pragma once

#include <rondo/base/ref_ptr.hpp>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/scheduler.hpp>
#include <utility>

namespace rondo::detail {

/// Runs `Inner` with one more link in its context, which all that it starts inherits.
template <operation_type Inner>
class [[nodiscard]] scope_operation : public wrapper<Inner> {
 public:
  scope_operation(ref_ptr<context> link, Inner&& inner)
      : wrapper<Inner>(std::move(inner)), link_(std::move(link)) {}
  scope_operation(scope_operation&&) = default;
  virtual ~scope_operation() = default;

 protected:
  [[nodiscard]] context* link() const noexcept { return link_.get(); }

 private:
  bool start() final {
    link_->attach_to(this->loop().current_context());
    const context_scope inside(this->loop(), link_.get());
    return wrapper<Inner>::start();
  }

  ref_ptr<context> link_;
};

}  // namespace rondo::detail
