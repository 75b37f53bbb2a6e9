#pragma once

#include <cstdint>
#include <optional>
#include <rondo/http/body_sink.hpp>
#include <rondo/http2/session.hpp>
#include <rondo/time/timeout.hpp>
#include <string_view>
#include <utility>

namespace rondo::http2::internal {

/// The body that goes out on a stream: a whole one that it refers to, or what is appended.
class outbound_body final : public http::body_sink {
 public:
  /// It borrows `id`. `message` is "request" or "response", for errors.
  outbound_body(session& owner, const std::int32_t& id, delay timeout, const char* message) noexcept
      : session_(owner),
        id_(id),
        timeout_(timeout),
        message_(message),
        meter_(message, std::nullopt) {}

  /// `content` must last until the stream is closed or abandoned.
  void set_whole(std::string_view content) noexcept {
    whole_ = content;
    is_written_ = true;
  }
  /// Holds what is appended to `length`, if there is one.
  void set_length(std::optional<std::uint64_t> length) noexcept { meter_ = {message_, length}; }

  void append(std::string_view content) override {
    bytes_.append(content);
    meter_.add(content.size());
    resume();
  }

  [[nodiscard]] std::size_t room() const noexcept override { return capacity - bytes_.size(); }

  task<> await_room() override {
    while (room() == 0 && !is_done()) co_await await_progress();
  }

  void expect(std::uint64_t count) const override {
    if (failure_) throw error(failure_, std::string("write a ") + message_ + " body");
    meter_.require_room(count);
  }

  void end(http::headers_view trailers) override {
    meter_.require_full();
    trailers_ = http::headers(trailers);
    is_written_ = true;
    resume();
  }

  /// Has the stream reset, once what was appended has gone out.
  void break_off() noexcept {
    is_broken_ = !is_written_;
    resume();
  }

  /// Whether nghttp2 has taken all of it, or never will.
  [[nodiscard]] bool is_done() const noexcept { return is_sent_ || failure_; }
  /// Whether all of a declared length has been appended.
  [[nodiscard]] bool is_full() const noexcept { return meter_.is_full(); }
  [[nodiscard]] bool has_unsent() const noexcept { return !whole_.empty() || !bytes_.empty(); }
  [[nodiscard]] std::uint64_t sent() const noexcept { return sent_; }
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }

  void fail(std::error_code cause) noexcept {
    if (is_done()) return;
    failure_ = cause;
    whole_ = {};
    bytes_ = {};
    changed_.notify();
  }

  /// Waits until the peer has taken another frame's worth, or the body is done. It times out only
  /// if the peer's windows are to blame, and not the turns of other streams.
  task<> await_progress() {
    const std::uint64_t before = session_.content_sent();
    const result<> moved = co_await as_result(
        with_timeout(timeout_, changed_.wait("wait for an HTTP/2 peer to take a body")));
    const bool others_moved = session_.content_sent() - before >= step;
    if (!moved && (!others_moved || ::nghttp2_session_get_stream_remote_window_size(
                                        session_.native(), id_) < std::int32_t{step}))
      fail(moved.error());
  }

  /// See `stream_events::read_output`.
  ssize_t read(mutable_bytes into, std::uint32_t& flags) {
    const std::size_t count =
        (whole_.empty() ? bytes_.view() : whole_).copy(into.data(), into.size());
    whole_.empty() ? bytes_.consume(count) : whole_.remove_prefix(count);
    if (bytes_.empty()) bytes_ = {};
    is_sent_ = is_written_ && !has_unsent() && !failure_;
    if (is_sent_) flags |= NGHTTP2_DATA_FLAG_EOF;
    if (is_sent_ && !trailers_.empty()) submit_trailers(flags);
    const bool has_stepped = (sent_ + count) / step != sent_ / step;
    sent_ += count;
    if (is_sent_ || has_stepped) changed_.notify();
    if (count > 0 || is_sent_) return static_cast<ssize_t>(count);
    if (is_broken_) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    is_deferred_ = true;
    return NGHTTP2_ERR_DEFERRED;
  }

 private:
  static constexpr std::size_t step = 16 << 10;
  static constexpr std::size_t capacity = 3 * step;

  void resume() noexcept {
    if (std::exchange(is_deferred_, false)) ::nghttp2_session_resume_data(session_.native(), id_);
    session_.send_soon();
  }

  void submit_trailers(std::uint32_t& flags) {
    const field_list& fields = session_.fields().add_all(trailers_);
    check(::nghttp2_submit_trailer(session_.native(), id_, fields.data(), fields.size()));
    flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
  }

  session& session_;
  const std::int32_t& id_;
  delay timeout_;
  const char* message_;
  wire::length_meter meter_;
  std::string_view whole_;
  buffer bytes_;
  http::headers trailers_;
  lowlevel::notifier changed_;
  std::uint64_t sent_ = 0;
  std::error_code failure_;
  bool is_written_ = false;
  bool is_sent_ = false;
  bool is_broken_ = false;
  bool is_deferred_ = false;
};

}  // namespace rondo::http2::internal
