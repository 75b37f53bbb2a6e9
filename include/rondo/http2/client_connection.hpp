#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <rondo/http2/connection.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/time/sleep.hpp>
#include <utility>

namespace rondo::http2::internal {

/// The client's side of a connection, which a task in the background keeps going. That keeps
/// nothing alive: whoever waits for a response does, through its timeout.
class client_connection final : public connection {
 public:
  /// `on_change` is told when it may have room for a request, or has ended.
  static std::shared_ptr<client_connection> open(any_stream connected,
                                                 const http::client_options& options,
                                                 std::shared_ptr<lowlevel::notifier> on_change) {
    try {
      connected.unref();
    } catch (const usage_error&) {  // NOLINT(bugprone-empty-catch): it keeps nothing alive.
    }
    std::shared_ptr<client_connection> made(new client_connection(
        std::make_unique<any_stream>(std::move(connected)), options, std::move(on_change)));
    spawn_background(keep_going, made);
    return made;
  }

  /// False once it takes no more requests.
  [[nodiscard]] bool is_usable() const noexcept {
    return !is_dead() && !is_retired_ && ::nghttp2_session_check_request_allowed(native()) != 0;
  }
  [[nodiscard]] bool has_room() const noexcept {
    return open_streams_ <
           ::nghttp2_session_get_remote_settings(native(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  }
  /// Whether the server has begun any response.
  [[nodiscard]] bool has_answered() const noexcept { return heads_begun() > 0; }
  /// Whether nothing more can come on it.
  [[nodiscard]] bool is_dead() const noexcept { return has_ended() || has_input_ended(); }
  using connection::goaway_error;

  void on_stream_opened() noexcept { ++open_streams_; }
  void on_stream_closed() noexcept {
    if (--open_streams_ == 0) idle_since_ = now();
    if (open_streams_ == 0 && (!is_usable() || idle_timeout_.after(idle_since_) < looks_at_))
      changed_.notify();
    on_change_->notify();
  }

  /// Has it close once its streams have ended.
  void retire() noexcept {
    is_retired_ = true;
    changed_.notify();
  }

 private:
  static constexpr limits own_limits{.stream_window = 1 << 20};

  client_connection(std::unique_ptr<any_stream> stream, const http::client_options& options,
                    std::shared_ptr<lowlevel::notifier> on_change)
      : connection(*stream, false, own_limits, options.max_head, options.write_timeout,
                   std::chrono::seconds(2)),
        stream_(std::move(stream)),
        on_change_(std::move(on_change)),
        idle_timeout_(options.idle_timeout) {}

  static task<> keep_going(std::shared_ptr<client_connection> self) {
    try {
      co_await when_all(self->run({}), self->close_when_idle());
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): each of its requests fails.
    } catch (const cancelled&) {       // NOLINT(bugprone-empty-catch): the loop is ending.
    }
    self->stream_->notify_and_close();
  }

  task<> close_when_idle() {
    while (!has_ended()) {
      looks_at_ = open_streams_ == 0 ? idle_timeout_.after(idle_since_) : time_point::max();
      if (has_input_ended()) close_all(goaway_error() ? goaway_error() : errc::unexpected_end);
      if (open_streams_ == 0 && (now() >= looks_at_ || !is_usable())) {
        is_retired_ = true;
        terminate(NGHTTP2_NO_ERROR);
        break;
      }
      co_await when_any(changed_.wait("wait for an HTTP/2 connection to fall idle"),
                        sleep_until(looks_at_).unref());
    }
  }

  void on_goaway() noexcept override { on_ending(); }
  void on_ending() noexcept override {
    changed_.notify();
    on_change_->notify();
  }
  // The server's settings may have made room.
  void after_input() override {
    if (!has_answered()) on_change_->notify();
  }

  std::unique_ptr<any_stream> stream_;
  std::shared_ptr<lowlevel::notifier> on_change_;
  lowlevel::notifier changed_;
  delay idle_timeout_;
  /// The request that it was opened for gets a moment to begin, even with an `idle_timeout` of 0.
  time_point idle_since_ = now() + std::chrono::seconds(1);
  time_point looks_at_;
  std::uint32_t open_streams_ = 0;
  bool is_retired_ = false;
};

}  // namespace rondo::http2::internal
