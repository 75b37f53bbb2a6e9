#pragma once

#include <chrono>
#include <rondo/core.hpp>
#include <rondo/http2/session.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <rondo/sync/when_all.hpp>
#include <rondo/time/timeout.hpp>
#include <utility>

namespace rondo::http2::internal {

/// Moves a session's frames to and from a stream, which it borrows. One task reads and another
/// writes, so all that a read gives rise to goes out in one write.
class connection : public session {
 protected:
  connection(any_stream& stream, bool is_server, const limits& given, std::size_t max_head,
             delay write_timeout, delay linger_timeout)
      : session(is_server, given, max_head),
        stream_(stream),
        write_timeout_(write_timeout),
        linger_timeout_(linger_timeout) {}
  ~connection() = default;

  /// Goes on until the session is over, or the stream fails. All streams have then been closed.
  task<> run(buffer first) {
    const closer at_the_end(*this);
    co_await when_all(read_all(std::move(first)), write_all());
  }

  /// Called after each read, from a task.
  virtual void after_input() {}
  /// The input or the whole connection has ended.
  virtual void on_ending() noexcept = 0;

  [[nodiscard]] bool has_input_ended() const noexcept { return has_input_ended_; }
  /// No more will be sent.
  [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }
  /// The stream's, if that is why it ended.
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }

 private:
  /// A peer that sends frames and does not read the answers is not read either.
  static constexpr std::size_t max_queued_frames = 1000;
  static constexpr std::chrono::seconds linger_silence{2};

  class closer {
   public:
    explicit closer(connection& closed) noexcept : closed_(closed) {}
    closer(closer&&) = delete;
    ~closer() { closed_.end(std::make_error_code(std::errc::operation_canceled)); }

   private:
    connection& closed_;
  };

  void end(std::error_code cause) noexcept {
    if (std::exchange(has_ended_, true)) return;
    close_all(goaway_error() ? goaway_error() : cause);
    send_soon();
    progress_.notify();
    on_ending();
  }

  void fail(std::error_code cause) noexcept {
    if (!has_ended_) failure_ = cause;
    end(cause);
    waits_.close();
  }

  task<> read_all(buffer received) {
    while (true) {
      if (!has_ended_ && received) {
        feed(received.view());
        after_input();
      }
      received = {};
      while (!has_ended_ && ::nghttp2_session_get_outbound_queue_size(native()) > max_queued_frames)
        co_await progress_.wait("wait for HTTP/2 frames to be sent");
      auto next = co_await as_result(waits_.guard(stream_.receive_result()));
      const std::error_code cause = next ? next->error() : next.error();
      // Under TLS, many clients leave without close_notify.
      if (cause && cause != errc::unexpected_end) fail(cause);
      if (cause || (*next)->empty()) break;
      received = std::move(**next);
      progress_.notify();
    }
    has_input_ended_ = true;
    progress_.notify();
    send_soon();
    on_ending();
  }

  task<> write_all() {
    while (!has_ended_) {
      buffer output;
      produce(output);
      progress_.notify();
      if (output.empty()) {
        if (is_over()) break;
        if (has_input_ended_) silence_all(errc::unexpected_end);
        co_await has_output_.wait("wait for HTTP/2 frames to send");
        continue;
      }
      // A full batch may be one of many, and those must count against the time slice.
      if (output.size() < buffer::receive_size / 2) output.consume(stream_.try_write(output));
      if (output.empty()) continue;
      const result<> sent =
          co_await as_result(with_timeout(write_timeout_, waits_.guard(stream_.write(output))));
      if (!sent) fail(sent.error());
    }
    end(errc::unexpected_end);
    if (!failure_) static_cast<void>(co_await as_result(with_timeout(linger_timeout_, linger())));
    waits_.close();
  }

  // Closing with input unread sends a reset, which can destroy the last frames.
  task<> linger() {
    static_cast<void>(co_await as_result(stream_.shutdown()));
    while (!has_input_ended_)
      co_await lowlevel::propagate(
          with_timeout(linger_silence, progress_.wait("wait for an HTTP/2 peer to close")));
  }

  any_stream& stream_;
  delay write_timeout_;
  delay linger_timeout_;
  wait_scope waits_;
  lowlevel::notifier progress_;
  std::error_code failure_;
  bool has_input_ended_ = false;
  bool has_ended_ = false;
};

}  // namespace rondo::http2::internal
