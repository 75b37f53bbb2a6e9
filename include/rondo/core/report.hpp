#pragma once

#include <exception>
#include <rondo/base/log.hpp>
#include <rondo/core/context.hpp>
#include <rondo/core/scheduler.hpp>
#include <utility>

// Where a failure goes when no task awaits it.

namespace rondo::detail {

/// Gives back what no domain took.
inline std::exception_ptr offer_to_domains(scheduler& owner, context* link,
                                           std::exception_ptr failure, failure_kind kind) noexcept {
  for (; link != nullptr; link = link->outer.get()) {
    // What a handler spawns must not fail back into that handler.
    const context_scope outside(owner, link->outer.get());
    try {
      if (link->handle(failure, kind)) return nullptr;
    } catch (...) {
      failure = std::current_exception();
    }
  }
  return failure;
}

/// To the domain; with none, it ends the loop.
inline void report_unhandled(scheduler& owner, context* link, std::exception_ptr failure) noexcept {
  if (auto left = offer_to_domains(owner, link, std::move(failure), failure_kind::unhandled))
    owner.fail(std::move(left));
}

/// For a failure beside the outcome that the caller gets: to the domain; with none, to the log.
inline void report_secondary(scheduler& owner, context* link, std::exception_ptr failure) noexcept {
  if (const auto left = offer_to_domains(owner, link, std::move(failure), failure_kind::secondary))
    log_failure("a further failure", left);
}

}  // namespace rondo::detail
