#pragma once

#include <cstddef>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/request.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/io/read_buffer.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/sync/finally.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <system_error>
#include <utility>

namespace rondo::http {

/// A connection that no longer speaks HTTP, as a stream. It begins with whatever the peer sent
/// after its message, has no deadlines, and is cancelled as the underlying stream is.
class tunnel {
 public:
  /// It borrows `input`, and writes to that buffer's stream.
  explicit tunnel(lowlevel::read_buffer<any_stream>& input, http::request* asked = nullptr) noexcept
      : input_(input), request_(asked) {}
  tunnel(tunnel&&) = delete;
  ~tunnel() = default;

  task<buffer> receive() { return waits_.guard_task(take_bytes()); }
  task<std::size_t> read(mutable_bytes into) { return waits_.guard_task(fill(into)); }

  task<> write(const_bytes bytes) {
    return waits_.guard_task(checked(input_.source().write(bytes), "write to a tunnel"));
  }

  task<> shutdown() {
    return waits_.guard_task(checked(input_.source().shutdown(), "shutdown a tunnel"));
  }

  /// The request that opened it.
  [[nodiscard]] http::request& request() const {
    if (request_ == nullptr) throw usage_error("rondo: this tunnel was made without a request");
    return *request_;
  }

  /// Why an operation failed, if one did.
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }

  using function = lowlevel::callable<task<>, tunnel&>;

  /// Runs `speak` with this, and then ends the awaits of any tasks that it has left behind.
  task<> run(function& speak) { co_await finally(speak(*this), waits_.join()); }

 private:
  task<buffer> take_bytes() {
    co_await await_bytes();
    co_return input_.take();
  }

  task<std::size_t> fill(mutable_bytes into) {
    if (!into.empty()) co_await await_bytes();
    const std::size_t count = input_.view().copy(into.data(), into.size());
    input_.consume(count);
    co_return count;
  }

  task<> checked(task<> sending, const char* what) {
    const result<> sent = co_await as_result(std::move(sending));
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

  lowlevel::read_buffer<any_stream>& input_;
  http::request* request_;
  wait_scope waits_;
  std::error_code failure_;
};

}  // namespace rondo::http
