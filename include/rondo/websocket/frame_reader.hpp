#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/memory_budget.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/time/now.hpp>
#include <rondo/websocket/frame_parser.hpp>
#include <string_view>
#include <utility>

namespace rondo::websocket::internal {

/// What one connection has received and not yet passed on: the read under way, its bytes, and the
/// unfinished message. It holds no buffer while it waits.
class frame_reader {
 public:
  using event = frame_parser::event;

  frame_reader(role own, std::size_t max_message, http::memory_budget* budget) noexcept
      : parser_(own, max_message), share_(budget) {}

  /// Takes what followed the opening handshake.
  void start(buffer unread) noexcept { input_ = std::move(unread); }

  /// True if the read finished at once. Otherwise `owner` is notified. Then call `end_read`.
  bool begin_read(any_stream& stream, lowlevel::waiter& owner) {
    return read_.emplace(stream.receive_result()).begin(owner, false);
  }

  /// Gives false if the stream has ended, or the read was cancelled. It throws what the read did.
  result<bool> end_read() {
    result<buffer> received = read_->succeeded() ? read_->value() : buffer();
    const std::exception_ptr failure = read_->failed() ? read_->failure() : nullptr;
    read_.reset();
    if (failure) std::rethrow_exception(failure);
    if (!received) return result<bool>::failure(received.error());
    if (received->empty()) return false;
    input_.append(std::move(*received));
    return true;
  }

  [[nodiscard]] bool is_reading() const noexcept { return read_.has_value(); }
  [[nodiscard]] bool is(const lowlevel::operation& finished) const noexcept {
    return read_ && &finished == &*read_;
  }

  void cancel() noexcept {
    if (read_) read_->cancel();
  }

  /// As `frame_parser::parse`, on what has come.
  event next(close_status& details) {
    if (parser_.has_message()) return event::message;
    if (input_.empty()) return event::need_input;
    std::string_view rest = input_.view();
    const event found = parser_.parse(rest, details);
    input_.consume(input_.size() - rest.size());
    if (input_.empty())
      input_ = {};
    else if (found == event::need_input)
      input_.shrink();
    if (found != event::need_input) ++frames_this_turn_;
    return found;
  }

  [[nodiscard]] message take_message() noexcept { return parser_.take_message(); }

  /// Drops all that it holds.
  void clear() noexcept {
    static_cast<void>(parser_.take_message());
    input_ = {};
    share_.release();
    message_due_ = time_point::max();
  }

  /// Frames that reach no task spend none of the loop's time slice, so they are counted here.
  [[nodiscard]] bool has_had_its_turn() const noexcept {
    return frames_this_turn_ >= frames_per_turn;
  }
  void renew_turn() noexcept { frames_this_turn_ = 0; }

  /// Counts what it holds against the budget. False if that has no room.
  [[nodiscard]] bool charge() noexcept {
    if (parser_.held() == 0 || parser_.has_message())
      message_due_ = time_point::max();
    else if (message_due_ == time_point::max())
      message_due_ = now() + message_time;
    const std::size_t held = parser_.held() + input_.size();
    if (held == 0) share_.release();
    return held == 0 || share_.resize(held);
  }

  /// When the unfinished message will have held its part of the budget for long.
  [[nodiscard]] time_point message_due() const noexcept { return message_due_; }
  void give_message_more_time() noexcept { message_due_ = now() + message_time; }

 private:
  static constexpr int frames_per_turn = 200;
  static constexpr std::chrono::seconds message_time{30};

  std::optional<lowlevel::operation_of<task<result<buffer>>>> read_;
  buffer input_;
  frame_parser parser_;
  http::memory_budget::share share_;
  time_point message_due_ = time_point::max();
  int frames_this_turn_ = 0;
};

}  // namespace rondo::websocket::internal
