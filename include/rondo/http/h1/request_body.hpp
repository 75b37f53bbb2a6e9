#pragma once

#include <algorithm>
#include <cstdint>
#include <rondo/core/as_result.hpp>
#include <rondo/http/h1/body_encoder.hpp>
#include <rondo/http/h1/incoming_body.hpp>
#include <rondo/http/h1/request_parser.hpp>
#include <rondo/http/server/body_pace.hpp>
#include <rondo/http/server/service.hpp>
#include <rondo/time/now.hpp>
#include <rondo/time/timeout.hpp>
#include <string>
#include <utility>

namespace rondo::http::internal {

/// Asks for the body when it is first wanted, and holds the client to a pace.
class request_body final : public incoming_body {
 public:
  request_body(lowlevel::read_buffer<any_stream>& input, lowlevel::write_queue<any_stream>& output,
               service& shared, const request_head& head) noexcept
      : incoming_body(input, head.body, shared.options.max_head, shared.options.max_body),
        input_(input),
        output_(output),
        pace_(shared.options),
        share_(shared.budget.get()),
        owes_continue_(head.expects_continue) {}

  /// Sends `100 Continue` if the client is waiting for that.
  void invite() {
    if (!std::exchange(owes_continue_, false) || ended()) return;
    output_.append("HTTP/1.1 100 Continue\r\n\r\n");
    output_.flush_soon();
  }

  /// Drops what has come, and says whether the rest is worth waiting for to keep the connection.
  [[nodiscard]] bool abandon() {
    waits.close();
    if (ended()) return true;
    discard_buffered();
    return ended() || (!failure() && !uninvited() && length() && announced() <= most_skipped);
  }

  /// Drops the rest. False if that failed.
  task<bool> skip() {
    for (discard_buffered(); !ended() && !failure(); discard_buffered()) co_await await_more();
    co_return ended();
  }

  /// Called as the response's head is queued. `may_read_on` says that a producer or a tunnel is to
  /// follow. False if the connection cannot be brought to the start of another request.
  [[nodiscard]] bool settle(bool may_read_on, int status) {
    if (may_read_on && status < 300) invite();
    // A refusal's producer is unlikely to read the rest, and by then it is too late to say so.
    const bool in_step =
        may_read_on ? !uninvited() && !failure() && (status < 300 || ended()) : abandon();
    // After the final response, an interim one would be taken for part of it.
    owes_continue_ = false;
    return in_step;
  }

 private:
  static constexpr std::uint64_t most_skipped = buffer::receive_size;

  // Whether the client may be holding the body back.
  [[nodiscard]] bool uninvited() const noexcept { return owes_continue_ && !ended(); }

  task<bool> await_input() override {
    invite();
    const duration patience = pace_.patience(decoded());
    if (patience <= duration::zero()) co_return false;
    const stopwatch timed = pace_.time_wait();
    const result<> filled = co_await as_result(with_timeout(patience, input_.fill()));
    co_return filled.has_value();
  }

  bool may_hold(std::size_t size) noexcept override { return share_.resize(size); }

  [[nodiscard]] std::string describe() const override { return "read a request body"; }

  lowlevel::read_buffer<any_stream>& input_;
  lowlevel::write_queue<any_stream>& output_;
  body_pace pace_;
  memory_budget::share share_;
  bool owes_continue_;
};

}  // namespace rondo::http::internal
