#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <rondo/core/as_result.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/request_parser.hpp>
#include <rondo/http/server_link.hpp>
#include <rondo/http/stopwatch.hpp>
#include <rondo/time/now.hpp>
#include <rondo/time/timeout.hpp>
#include <string>
#include <utility>

namespace rondo::http::internal {

/// Asks for the body when it is first wanted, and holds the client to a pace.
class request_body final : public body_reader {
 public:
  request_body(server_link& link, const request_head& head) noexcept
      : body_reader(link.input, head.body, link.options.max_head, link.options.max_body),
        link_(link),
        share_(link.budget),
        owes_continue_(head.expects_continue) {}

  using body_reader::waits;

  /// Sends `100 Continue` if the client is waiting for that.
  void invite() {
    if (std::exchange(owes_continue_, false) && !ended())
      link_.output.append("HTTP/1.1 100 Continue\r\n\r\n");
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
    while (!ended() && !failure()) static_cast<void>(co_await as_result(next_bytes()));
    co_return ended();
  }

  /// Whether the client may be holding the body back.
  [[nodiscard]] bool uninvited() const noexcept { return owes_continue_ && !ended(); }
  /// After the final response, an interim one would be taken for part of it.
  void never_invite() noexcept { owes_continue_ = false; }

 private:
  static constexpr std::uint64_t most_skipped = buffer::receive_size;

  task<bool> await_input() override {
    invite();
    credit_progress();
    const duration patience = link_.options.body_timeout.length() - behind_;
    if (patience <= duration::zero()) co_return false;
    const stopwatch timed(behind_);
    const result<> filled = co_await as_result(with_timeout(patience, link_.input.fill()));
    co_return filled.has_value();
  }

  bool may_hold(std::size_t size) noexcept override { return share_.resize(size); }

  // Only content counts, so that framing alone cannot keep a body going.
  void credit_progress() noexcept {
    const auto gained = static_cast<double>(decoded() - std::exchange(credited_, decoded()));
    const auto rate = static_cast<double>(link_.options.min_body_rate);
    if (rate == 0 || std::chrono::duration<double>(gained / rate) >= behind_)
      behind_ = {};
    else
      behind_ -= std::chrono::duration_cast<duration>(std::chrono::duration<double>(gained / rate));
  }

  [[nodiscard]] std::string describe() const override { return "read a request body"; }

  server_link& link_;
  memory_budget::share share_;
  duration behind_{};
  std::uint64_t credited_ = 0;
  bool owes_continue_;
};

}  // namespace rondo::http::internal
