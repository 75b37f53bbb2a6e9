#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <rondo/base/buffer.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/base/result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/pulse.hpp>
#include <rondo/http/syntax.hpp>
#include <rondo/http/transport.hpp>
#include <string_view>
#include <system_error>
#include <utility>

namespace rondo::http::internal {

/// What is to be sent on a connection. One task adds to it while `pump` runs in another. The pump
/// gets its turn only when the first suspends or ends, so all that is ready goes out in one write,
/// and nothing waits for what is not.
class outbox {
 public:
  outbox(transport& sink, delay write_timeout) noexcept
      : sink_(sink), write_timeout_(write_timeout) {}

  template <std::convertible_to<std::string_view>... Pieces>
  [[gnu::always_inline]] void append(const Pieces&... pieces) {
    if (pending_.empty()) begin_batch();
    append_views(pending_, std::string_view(pieces)...);
  }

  /// `content` must not be empty if it is `chunked`.
  void append_content(std::string_view content, bool chunked) {
    if (chunked)
      append(numeral(content.size(), 16), crlf, content, crlf);
    else
      append(content);
  }
  void append_last_chunk(headers_view trailers) { append("0\r\n", trailers.text(), crlf); }

  /// How much more should be added before `await_room`.
  [[nodiscard]] std::size_t room() const noexcept {
    return pending_.size() < capacity ? capacity - pending_.size() : 0;
  }
  [[nodiscard]] bool flushed() const noexcept { return pending_.empty() && !writing_; }
  /// Once a write has failed, nothing more is sent.
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }

  // Each of these also ends at a failure.
  task<> await_room() {
    while (!failure_ && room() == 0) co_await progress_.wait();
  }
  task<> await_flushed() {
    while (!failure_ && !flushed()) co_await progress_.wait();
  }
  task<> await_failure() {
    while (!failure_) co_await progress_.wait();
  }

  void fail(std::error_code code) {
    failure_ = code;
    progress_.notify();
  }

  /// Lets the pump end once it has sent everything.
  void finish() {
    finished_ = true;
    work_.notify();
  }

  task<> pump() {
    while (!failure_ && !(finished_ && pending_.empty())) {
      if (pending_.empty()) {
        co_await work_.wait();
        continue;
      }
      const buffer batch = std::move(pending_);
      writing_ = true;
      progress_.notify();
      const result<> sent = co_await sink_.write(batch, write_timeout_);
      writing_ = false;
      if (!sent) failure_ = sent.error();
      progress_.notify();
    }
  }

  /// Sends part of a file after what has been added. Add nothing meanwhile.
  task<> send_file(fs::file& from, std::uint64_t offset, std::uint64_t count) {
    const corked with_what_is_pending(sink_);
    co_await await_flushed();
    if (failure_) co_return;
    const result<std::uint64_t> sent =
        co_await sink_.send_file(from, offset, count, write_timeout_);
    // These two are the file's fault, not the peer's.
    if (sent.error() == rondo::errc::unexpected_end || sent.error() == std::errc::io_error)
      throw error(sent.error(), "send a file as a body");
    if (!sent) fail(sent.error());
  }

  [[nodiscard]] transport& sink() const noexcept { return sink_; }

 private:
  class corked {
   public:
    explicit corked(transport& sink) noexcept : sink_(sink) { sink_.cork(true); }
    corked(corked&&) = delete;
    ~corked() { sink_.cork(false); }

   private:
    transport& sink_;
  };

  // Somewhat less than a pooled block, so that framing and one more small reply still fit in it.
  static constexpr std::size_t capacity = buffer::receive_size - 4096;

  void begin_batch() {
    constexpr std::size_t largest_small_block = 2048;
    static_cast<void>(pending_.prepare(largest_small_block));
    work_.notify();
  }

  transport& sink_;
  delay write_timeout_;
  buffer pending_;
  pulse work_;
  pulse progress_;
  std::error_code failure_;
  bool writing_ = false;
  bool finished_ = false;
};

}  // namespace rondo::http::internal
