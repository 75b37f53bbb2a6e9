#pragma once

#include <cstddef>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/inbox.hpp>
#include <rondo/http/transport.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <system_error>

namespace rondo::http {

/// A connection that no longer speaks HTTP, as a stream. It begins with whatever the client sent
/// after its request, has no deadlines, and is cancelled as the underlying stream is.
class tunnel {
 public:
  tunnel(internal::inbox& input, internal::transport& output, wait_scope& waits) noexcept
      : input_(input), output_(output), waits_(waits) {}
  tunnel(tunnel&&) = delete;
  ~tunnel() = default;

  task<buffer> receive() { return waits_.guard_task(take_bytes()); }
  task<std::size_t> read(mutable_bytes into) { return waits_.guard_task(fill(into)); }

  task<> write(const_bytes bytes) {
    return waits_.guard_task(checked(output_.write(bytes, forever), "write to a tunnel"));
  }

  task<> shutdown() {
    return waits_.guard_task(checked(output_.shutdown(forever), "shutdown a tunnel"));
  }

  /// Why an operation failed, if one did.
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }

 private:
  task<buffer> take_bytes() {
    co_await await_bytes();
    buffer bytes(input_.view());
    input_.consume(bytes.size());
    co_return bytes;
  }

  task<std::size_t> fill(mutable_bytes into) {
    if (!into.empty()) co_await await_bytes();
    const std::size_t count = input_.view().copy(into.data(), into.size());
    input_.consume(count);
    co_return count;
  }

  task<> checked(task<result<>> sending, const char* what) {
    const result<> sent = co_await sending;
    require(sent.error(), what);
  }

  task<> await_bytes() {
    while (input_.empty() && !input_.ended()) co_await input_.fill();
    if (input_.empty()) require(input_.failure(), "read from a tunnel");
  }

  void require(std::error_code code, const char* what) {
    if (!code) return;
    failure_ = code;
    throw error(code, what);
  }

  internal::inbox& input_;
  internal::transport& output_;
  wait_scope& waits_;
  std::error_code failure_;
};

}  // namespace rondo::http
