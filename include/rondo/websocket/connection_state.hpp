#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <rondo/base/buffer.hpp>
#include <rondo/base/error.hpp>
#include <rondo/http/memory_budget.hpp>
#include <rondo/http/request.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/net/unix_stream.hpp>
#include <rondo/time/now.hpp>
#include <rondo/websocket/alarm.hpp>
#include <rondo/websocket/frame.hpp>
#include <rondo/websocket/frame_reader.hpp>
#include <rondo/websocket/frame_writer.hpp>
#include <rondo/websocket/options.hpp>
#include <rondo/websocket/waits.hpp>
#include <string_view>
#include <system_error>
#include <utility>

namespace rondo::websocket::internal {

/// One WebSocket, behind its `connection` handle. It has no task: it is the waiter for a
/// `frame_reader`, a `frame_writer` and an `alarm`, so it answers pings and closes while the
/// program does something else. Whoever calls `start` must keep it, and the stream, until it
/// `has_ended`.
///
/// The two directions end apart:
///
///   input   open; then `status_` is set by a Close frame, a fault or the stream's end. After that,
///           input is discarded until the stream ends.
///   output  open; then `closing`, with a Close frame queued; then `over`.
///
/// It has ended once both are over, or it was aborted, and the stream is no longer in use.
class connection_state : public lowlevel::ref_counted, protected lowlevel::waiter {
 public:
  [[nodiscard]] role own_role() const noexcept { return role_; }
  [[nodiscard]] bool is_open() const noexcept { return output_ == output::open; }
  [[nodiscard]] bool has_ended() const noexcept { return stream_ == nullptr; }
  [[nodiscard]] const close_status& status() const noexcept { return status_; }

  [[nodiscard]] virtual std::string_view protocol() const noexcept = 0;
  [[nodiscard]] virtual http::request& request() = 0;

  /// `unread` is what followed the opening handshake.
  void start(buffer unread) noexcept {
    reader_.start(std::move(unread));
    // What came first waits for the program's first `receive`, as if a message had just been given.
    pause_reading();
    wait_or_end();
  }

  void receive(receive_wait& receiver) noexcept {
    receivers_.push_back(receiver);
    is_paused_ = false;
    advance();
  }

  void send(send_wait& sender) noexcept {
    senders_.push_back(sender);
    admit_senders();
    if (sender.linked() && !sender.charge(budget_)) shed_for_budget();
    if (!is_open()) advance();
  }

  /// Queues a server's frame without waiting. False if the connection is, or has just been, closed.
  bool publish(const shared_frame& shared) noexcept {
    if (!is_open()) return false;
    if (writer_ && writer_->backlog() > limits_.max_backlog) {
      shed(close_code::policy_violation, "Too far behind in reading");
    } else {
      attempt([&] {
        writer(flush_time::after_io).push(role_ == role::server ? shared : shared->masked());
      });
      if (writer_ && writer_->is_blocked()) charge_output();
    }
    if (!is_open()) advance();
    return is_open();
  }

  /// For a subscription that ends: what its topic publishes next must not join the last frame.
  void stop_sharing() noexcept {
    if (writer_) writer_->seal();
  }

  /// Begins the closing handshake, after the sends that are waiting.
  void close(int code, std::string_view reason) noexcept {
    if (has_ended()) return;
    while (!senders_.empty() && is_open()) admit_sender();
    queue_close(code, reason);
    advance();
  }

  /// `close`, with only `close_timeout` for each step of a peer that is behind in reading.
  void close_promptly(int code, std::string_view reason) noexcept {
    is_impatient_ = true;
    close(code, reason);
  }

  /// From now on, drops the messages that no task is waiting for.
  void discard_messages() noexcept {
    if (has_ended()) return;
    discards_ = true;
    is_paused_ = false;
    advance();
  }

  /// For a program that has finished: a message that it left would hide the peer's Close frame.
  void close_and_discard(int code, std::string_view reason = {}) noexcept {
    close(code, reason);
    discard_messages();
  }

  /// Gives up on the stream at once. Messages that have been read can still be received.
  void abort(const char* cause) noexcept {
    if (has_ended()) return;
    stop_io(cause);
    wait_or_end();
  }

  /// `keeper` is the wait of whoever keeps this and its stream, and goes on only once it
  /// `has_ended`. A `watcher` also goes on if the peer has gone and only unreceived messages are
  /// left.
  void add_keeper(lowlevel::operation& keeper) noexcept { keeper_ = &keeper; }
  void add_watcher(lowlevel::operation& watcher) noexcept { watchers_.push_back(watcher); }

 protected:
  /// It borrows all three until it has ended.
  connection_state(role own, any_stream& stream, const options& limits,
                   http::memory_budget* budget) noexcept
      : stream_(&stream),
        limits_(limits),
        budget_(budget),
        reader_(own, limits.max_message, budget),
        role_(own) {}

  /// Takes a failure that is not the peer's doing. It has ended the connection.
  virtual void report(const std::exception_ptr& /*failure*/) noexcept {}

  /// The stream is no longer in use.
  virtual void on_ended() noexcept = 0;

  void on_finished(lowlevel::operation& finished) noexcept override {
    if (reader_.is(finished)) {
      attempt([this] { end_read(); });
    } else if (alarm_.is(finished)) {
      alarm_.stop();
      on_alarm();
    } else {
      flush();
      if (is_open()) return set_alarm();
    }
    advance();
  }

 private:
  enum class output : std::uint8_t { open, closing, over };

  /// After a message, input waits this long for the program's next `receive`. So a reply goes out
  /// ahead of the answer to a Close frame that was right behind its request.
  static constexpr std::chrono::milliseconds reply_time{100};

  static constexpr const char* over_budget = "The server holds too much in memory";

  // Whatever the stream throws, and a lack of memory, ends this connection alone.
  void attempt(std::invocable auto step) noexcept {
    try {
      step();
    } catch (...) {
      stop_for(std::current_exception());
    }
  }

  void stop_for(const std::exception_ptr& failure) noexcept {
    must_reset_ = true;
    try {
      std::rethrow_exception(failure);
    } catch (const std::system_error&) {
      stop_io("The connection failed");
    } catch (...) {
      stop_io("There was no memory, or the stream threw");
      report(failure);
    }
  }

  [[nodiscard]] bool is_read_over() const noexcept { return end_cause_ != nullptr; }

  // Input.

  void advance() noexcept {
    try {
      while (!is_paused_ || !receivers_.empty() || status_.code != 0)
        if (!(parse() ? deliver() : !has_had_its_turn() && read_more())) break;
      if (!reader_.charge() && !has_ended()) fail({close_code::try_again_later, over_budget});
    } catch (...) {
      stop_for(std::current_exception());
      end_input({close_code::abnormal, {}});
    }
    if (status_.code != 0)
      while (!receivers_.empty()) receivers_.front().complete();
    wait_or_end();
  }

  // Acts on control frames, up to the end of the input or of a message. True for a message.
  bool parse() {
    using event = frame_reader::event;
    while (status_.code == 0) {
      if (has_had_its_turn()) return false;
      close_status details;
      switch (reader_.next(details)) {
        case event::message: return true;
        case event::need_input:
          if (is_read_over()) end_input({close_code::abnormal, end_cause_});
          return false;
        case event::ping: answer_ping(details.reason); break;
        case event::fragment:
        case event::pong: break;
        case event::close:
          queue_close(details.code, details.reason);
          end_input(std::move(details));
          break;
        case event::failed: fail(std::move(details)); break;
      }
    }
    reader_.clear();
    return false;
  }

  void answer_ping(std::string_view payload) {
    if (!is_open()) return;
    writer().push_pong(lowlevel::make_ref<frame>(role_, opcode::pong, payload));
    if (writer_->is_blocked()) charge_output();
  }

  [[nodiscard]] bool has_had_its_turn() const noexcept {
    return reader_.has_had_its_turn() && !is_read_over();
  }

  // False if the message has to wait for a receiver.
  bool deliver() noexcept {
    if (receivers_.empty() && !discards_) return false;
    message whole = reader_.take_message();
    if (receivers_.empty()) return true;
    reader_.renew_turn();
    receivers_.front().complete(std::move(whole));
    if (!discards_) pause_reading();
    return true;
  }

  void pause_reading() noexcept {
    const time_point moment = now();
    is_paused_ = true;
    paused_until_ = moment + reply_time;
    note_sign_of_life(moment);
  }

  // True if there may be more to parse already.
  bool read_more() {
    if (reader_.is_reading() || is_read_over() || !reader_.begin_read(*stream_, *this))
      return false;
    attempt([this] { end_read(); });
    return true;
  }

  void end_read() {
    const result<bool> has_more = reader_.end_read();
    if (!has_more) {
      must_reset_ = true;
      return stop_io("The connection failed");
    }
    if (*has_more) {
      is_heard_ = true;
      return;
    }
    if (is_read_over()) return;
    // The peer has only stopped sending, so what is queued still goes out.
    end_cause_ = "The connection ended without a Close frame";
    if (is_open()) stop_sending();
  }

  void end_input(close_status why) noexcept {
    if (status_.code != 0) return;
    status_ = std::move(why);
    reader_.clear();
    // RFC 6455 7.1.1 has the server close first.
    if (role_ == role::server && output_ == output::closing)
      attempt([this] { writer().shut_down_at_end(); });
  }

  // Closes for a fault, and does not wait for the peer's Close frame (RFC 6455 7.1.7).
  void fail(close_status fault) noexcept {
    is_impatient_ = true;
    queue_close(fault.code, fault.reason);
    end_input(std::move(fault));
  }

  // Output.

  frame_writer& writer(flush_time when = flush_time::next_tick) {
    if (!writer_) {
      writer_ = std::make_unique<frame_writer>(*stream_, budget_);
      writer_->schedule(*this, when);
    }
    return *writer_;
  }

  void admit_sender() noexcept {
    attempt([this] { writer().push_own(senders_.front().take_frame()); });
    if (is_open()) senders_.front().complete();
  }

  void admit_senders() noexcept {
    while (!senders_.empty() && is_open() && (!writer_ || writer_->has_room())) admit_sender();
    if (writer_ && writer_->is_blocked()) charge_output();
    if (!is_open()) refuse_senders();
  }

  void refuse_senders() noexcept {
    while (!senders_.empty()) senders_.front().refuse();
  }

  void stop_sending() noexcept {
    output_ = output::closing;
    stop_sharing();
    since_ = now();
    refuse_senders();
  }

  void queue_close(int code, std::string_view reason) noexcept {
    if (!is_open()) return;
    stop_sending();
    attempt([&] { writer().push(close_frame(role_, code, reason)); });
  }

  void flush() noexcept {
    const bool had_backlog = writer_->is_blocked() && writer_->has_unsent_frames();
    auto progress = frame_writer::progress::failed;
    attempt([&] { progress = writer_->flush(*this); });
    if (progress != frame_writer::progress::waiting) writer_.reset();
    if (progress == frame_writer::progress::failed) {
      // Reading goes on, since the peer may have said why it went.
      output_ = output::over;
      since_ = now();
    } else if (progress == frame_writer::progress::done && !is_open()) {
      since_ = now();
    } else if (had_backlog) {
      // Our ping may be queued behind all that the peer is still working through.
      is_heard_ = true;
    }
    admit_senders();
  }

  void charge_output() noexcept {
    if (is_open() && !writer_->charge() && !writer_->holds_little()) shed_for_budget();
  }

  void shed_for_budget() noexcept {
    shed(close_code::try_again_later, over_budget);
    // A Close frame would have to wait for the frame that has begun, for which there is no room.
    if (!writer_->holds_little() && !writer_->charge()) give_up(over_budget);
  }

  // Closes a peer that is behind, and frees what waited for it.
  void shed(int code, const char* cause) noexcept {
    writer_->drop_waiting();
    attempt([&] { fail({code, cause}); });
  }

  // Time.

  void note_sign_of_life(time_point moment) noexcept {
    is_heard_ = false;
    if (!is_open()) return;
    since_ = moment;
    is_pinged_ = false;
  }

  /// When to ping, to give up on a pong, or to give up on the closing handshake.
  [[nodiscard]] time_point patience_end() const noexcept {
    if (is_open()) return (is_pinged_ ? limits_.pong_timeout : limits_.ping_interval).after(since_);
    return writer_ ? time_point::max() : limits_.close_timeout.after(since_);
  }

  [[nodiscard]] time_point write_deadline() const noexcept {
    if (!writer_ || !writer_->is_blocked()) return time_point::max();
    if (is_impatient_)
      return limits_.close_timeout.after(std::max(since_, writer_->blocked_since()));
    return limits_.write_timeout.after(writer_->blocked_since());
  }

  void on_alarm() noexcept {
    const time_point moment = now();
    if (is_paused_ && moment >= paused_until_) is_paused_ = false;
    reader_.renew_turn();
    if (moment >= reader_.message_due()) {
      reader_.give_message_more_time();
      if (budget_ != nullptr && budget_->is_tight())
        fail({close_code::try_again_later, over_budget});
    }
    if (moment >= write_deadline()) return give_up("The peer did not read in time");
    if (moment < patience_end()) return;
    // A pong or a Close frame may be waiting behind a message that the program has yet to receive.
    const bool is_listening = reader_.is_reading() || is_read_over() || discards_;
    since_ = moment;
    if (is_open() && is_pinged_ && is_listening) {
      give_up("The peer did not answer a ping");
    } else if (is_open()) {
      is_pinged_ = true;
      attempt([this] { writer().push(lowlevel::make_ref<frame>(role_, opcode::ping, "")); });
    } else if (output_ == output::over && !is_listening) {
      lowlevel::finish_all(watchers_);
    } else {
      give_up("The peer did not close in time");
    }
  }

  void give_up(const char* cause) noexcept {
    must_reset_ = is_open() || writer_ != nullptr;
    stop_io(cause);
  }

  void set_alarm() noexcept {
    if (is_heard_) note_sign_of_life(now());
    time_point due = std::min({patience_end(), write_deadline(), reader_.message_due()});
    if (is_paused_) due = std::min(due, paused_until_);
    alarm_.set(has_had_its_turn() ? now() : due, *this);
  }

  // Ending.

  void stop_io(const char* cause) noexcept {
    if (!is_read_over()) end_cause_ = cause;
    stop_sharing();
    output_ = output::over;
    refuse_senders();
    reader_.cancel();
    if (writer_) writer_->cancel();
  }

  // Called last, after anything has changed.
  void wait_or_end() noexcept {
    if (has_ended()) return;
    if (!is_read_over() || (writer_ && output_ != output::over)) return set_alarm();
    alarm_.stop();
    if (reader_.is_reading() || writer_) return;
    output_ = output::over;
    close_socket();
    stream_ = nullptr;
    is_paused_ = false;
    on_ended();
    advance();
    lowlevel::finish_all(watchers_);
    if (keeper_ != nullptr) std::exchange(keeper_, nullptr)->finish();
  }

  // A server's handler may go on for long, and must not hold the descriptor meanwhile.
  void close_socket() const noexcept {
    if (role_ == role::client && !must_reset_) return;
    if (auto* const socket = stream_->layer<tcp_stream>())
      static_cast<void>(must_reset_ ? socket->reset() : socket->close());
    if (auto* const socket = stream_->layer<unix_stream>()) static_cast<void>(socket->close());
  }

  /// Null once it has ended.
  any_stream* stream_;
  const options& limits_;
  http::memory_budget* budget_;

  frame_reader reader_;
  lowlevel::wait_queue<receive_wait> receivers_;
  close_status status_;
  /// Why nothing more will be read; null while more may be.
  const char* end_cause_ = nullptr;

  std::unique_ptr<frame_writer> writer_;
  lowlevel::wait_queue<send_wait> senders_;
  lowlevel::wait_queue<> watchers_;
  lowlevel::operation* keeper_ = nullptr;

  alarm alarm_;
  /// What `patience_end` counts from: the last sign of life, the ping, or the Close frame.
  time_point since_;
  time_point paused_until_;

  role role_;
  output output_ = output::open;
  /// See `reply_time`.
  bool is_paused_ = false;
  /// There was a sign of life that `since_` does not show yet.
  bool is_heard_ = false;
  bool is_pinged_ = false;
  bool discards_ = false;
  /// See `close_promptly`.
  bool is_impatient_ = false;
  bool must_reset_ = false;
};

}  // namespace rondo::websocket::internal
