#pragma once

#include <exception>
#include <rondo/http/handler.hpp>
#include <rondo/http/memory_budget.hpp>
#include <rondo/http/server_options.hpp>
#include <rondo/net/connection_errors.hpp>
#include <rondo/net/serve.hpp>
#include <utility>

namespace rondo::http::internal {

/// What the connections of one server share.
class service {
 public:
  service(const server_options& limits, handler function)
      : options(limits), answer(std::move(function)) {}

  /// For the accept loop, which also gets what `on_error` throws.
  [[nodiscard]] serve_options accept_options() noexcept {
    return {.max_connections = options.max_connections,
            .on_error = [this](const std::exception_ptr& failure) { pass_on(failure); },
            .stats = options.stats};
  }

  void report(const std::exception_ptr& failure) {
    if (options.stats != nullptr) ++options.stats->failures;
    pass_on(failure);
  }

  void count_disconnect() const noexcept {
    if (options.stats != nullptr) ++options.stats->disconnects;
  }

  const server_options options;
  const handler answer;
  memory_budget budget{options.max_buffered};

 private:
  void pass_on(const std::exception_ptr& failure) {
    if (fatal_) std::rethrow_exception(fatal_);
    try {
      if (options.on_error)
        options.on_error(failure);
      else
        log_.write("http", failure);
    } catch (...) {
      fatal_ = std::current_exception();
      throw;
    }
  }

  failure_log log_;
  /// What `on_error` threw, on its way from a connection to the caller of `serve`.
  std::exception_ptr fatal_;
};

}  // namespace rondo::http::internal
