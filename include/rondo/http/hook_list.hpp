#pragma once

#include <concepts>
#include <exception>
#include <functional>
#include <memory>
#include <rondo/lowlevel/operation.hpp>
#include <utility>

namespace rondo::http::internal {

/// Functions to call with one `Argument`, the newest first. It takes one word.
template <class Argument>
class hook_list {
 public:
  template <std::invocable<Argument> F>
  void add(F function) {
    auto made = std::make_unique<holder<F>>(std::move(function));
    made->older = std::move(newest_);
    newest_ = std::move(made);
  }

  /// What one throws goes to `failures.report`, and the others still run.
  void run(Argument given, const auto& failures) const noexcept {
    for (node* each = newest_.get(); each != nullptr; each = each->older.get()) {
      try {
        each->call(given);
      } catch (...) {
        failures.report(std::current_exception());
      }
    }
  }

  [[nodiscard]] bool empty() const noexcept { return newest_ == nullptr; }

 private:
  struct node : lowlevel::pooled {
    virtual ~node() = default;
    virtual void call(Argument given) = 0;

    std::unique_ptr<node> older;
  };

  template <class F>
  struct holder final : node {
    explicit holder(F&& given) : function(std::move(given)) {}
    void call(Argument given) override { std::invoke(function, given); }

    F function;
  };

  std::unique_ptr<node> newest_;
};

}  // namespace rondo::http::internal
