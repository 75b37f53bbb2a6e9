#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <rondo/http2/connection.hpp>
#include <rondo/http2/server_stream.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/sync/with_group.hpp>
#include <rondo/time/sleep.hpp>
#include <utility>

namespace rondo::http2::internal {

/// The server's side of a connection: it starts a task for each request, and keeps the deadlines.
///
/// A drain sends GOAWAY twice (RFC 9113 6.8). The first only warns, so that requests which are on
/// their way are still taken; after `drain_grace` the second names the last one.
class server_connection final : private connection, private stream_owner {
 public:
  static task<> serve(any_stream& peer, buffer first, wire::service& shared, limits given,
                      server_load& load) {
    server_connection self(peer, shared, given, load);
    co_await with_group([&](group& handlers) { return self.run_with(handlers, first); });
    if (self.failure()) shared.count_disconnect();
  }

  server_connection(server_connection&&) = delete;
  ~server_connection() {
    for (auto* const list : {&arriving_, &ready_})
      while (const server_stream* const unstarted = list->pop_front()) delete unstarted;
  }

 private:
  server_connection(any_stream& peer, wire::service& shared, const limits& given, server_load& load)
      : connection(peer, true, given, shared.options.max_head, shared.options.write_timeout,
                   shared.options.linger_timeout),
        peer_(peer),
        shared_(shared),
        load_(load),
        limits_(given) {}

  task<> run_with(group& handlers, buffer& first) {
    handlers_ = &handlers;
    co_await when_all(run(std::move(first)), keep_deadlines());
  }

  // Streams.

  bool on_request(std::int32_t id) override {
    // nghttp2 would take streams past a GOAWAY's last one until that frame has gone out.
    if (is_wound_down_ || stream_count_ - settled_count_ >= limits_.max_streams ||
        settled_count_ > limits_.max_streams)
      return false;
    stream_owner& self = *this;
    auto* const made = new server_stream(self, *this, id, peer_, shared_);
    ++stream_count_;
    arriving_.push_back(*made);
    attach(id, *made);
    return true;
  }

  void on_ready(server_stream& stream) noexcept override {
    ready_.push_back(stream);
    // A faulty head ends as its reset is written, and then no read follows.
    if (!stream.has_head()) changed_.notify();
  }

  void on_started() noexcept override {
    ++running_;
    ++load_.running;
  }
  void on_settled() noexcept override { ++settled_count_; }

  void after_input() override {
    while (server_stream* const next = ready_.pop_front())
      handlers_->spawn(&server_stream::run, std::unique_ptr<server_stream>(next));
    if (!is_in_head() && has_preface()) head_since_.reset();
    if (!is_in_head() || std::exchange(timed_head_, heads_begun()) == heads_begun()) return;
    head_since_ = now();
    changed_.notify();
  }

  void on_stream_gone(bool had_started, bool had_settled) noexcept override {
    if (had_settled) --settled_count_;
    if (had_started) {
      --running_;
      --load_.running;
      if (!is_congested()) relief_.notify();
    }
    if (--stream_count_ > 0) return;
    idle_since_ = now();
    if (has_input_ended()) changed_.notify();
  }

  void hold_output(std::size_t size) noexcept override {
    held_output_ += size;
    ++holders_;
  }
  void release_output(std::size_t size) noexcept override {
    held_output_ -= size;
    --holders_;
    if (!is_congested()) relief_.notify();
  }
  // One response alone, however large, must not hold up the others.
  [[nodiscard]] bool is_congested() const noexcept override {
    constexpr std::size_t assured_handlers = 8;
    return (holders_ > 1 && held_output_ > limits_.max_queued_output) ||
           (running_ >= assured_handlers && load_.running >= load_.most);
  }
  lowlevel::notifier::wait_operation await_relief() noexcept override {
    return relief_.wait("wait for other HTTP/2 streams to end");
  }

  // Ending.

  void on_ending() noexcept override { changed_.notify(); }

  void wind_down() noexcept override {
    if (std::exchange(is_wound_down_, true)) return;
    ::nghttp2_submit_goaway(native(), NGHTTP2_FLAG_NONE,
                            ::nghttp2_session_get_last_proc_stream_id(native()), NGHTTP2_NO_ERROR,
                            nullptr, 0);
    send_soon();
  }

  task<> keep_deadlines() {
    constexpr const char* what = "wait for an HTTP/2 connection's deadline";
    while (!has_ended()) {
      after_input();
      const time_point next = act_on_deadlines();
      if (drain_ends_)
        co_await when_any(changed_.wait(what), sleep_until(next));
      else
        co_await when_any(changed_.wait(what), sleep_until(next), shared_.server.drain());
    }
  }

  // Gives when to look again.
  time_point act_on_deadlines() {
    const http::server_options& options = shared_.options;
    const time_point present = now();
    if (!drain_ends_ && shared_.server.drain().requested()) {
      drain_ends_ = options.drain_grace.after(present);
      ::nghttp2_submit_shutdown_notice(native());
      send_soon();
    }
    const time_point idle_ends =
        options.idle_timeout.after(stream_count_ == 0 ? idle_since_ : present);
    const time_point closes = std::min(idle_ends, drain_ends_.value_or(time_point::max()));
    const time_point head_ends =
        head_since_ ? options.head_timeout.after(*head_since_) : time_point::max();
    if (present >= head_ends) {
      terminate(NGHTTP2_ENHANCE_YOUR_CALM);
      return time_point::max();
    }
    if (has_input_ended() && stream_count_ == (arriving_.empty() ? 0U : 1U))
      terminate(NGHTTP2_NO_ERROR);
    if (present >= closes) wind_down();
    return is_wound_down_ ? head_ends : std::min(closes, head_ends);
  }

  any_stream& peer_;
  wire::service& shared_;
  server_load& load_;
  limits limits_;
  group* handlers_ = nullptr;
  /// The streams that have no task yet, which this owns.
  lowlevel::intrusive_list<server_stream> arriving_;
  lowlevel::intrusive_list<server_stream> ready_;
  /// All its streams; those that were answered and closed; and those whose handler has started.
  std::uint32_t stream_count_ = 0;
  std::uint32_t settled_count_ = 0;
  std::size_t running_ = 0;
  std::size_t held_output_ = 0;
  std::size_t holders_ = 0;
  lowlevel::notifier relief_;
  lowlevel::notifier changed_;
  time_point idle_since_ = now();
  /// When the preface or an unfinished head began, and which head that is.
  std::optional<time_point> head_since_ = now();
  std::uint64_t timed_head_ = 0;
  std::optional<time_point> drain_ends_;
  bool is_wound_down_ = false;
};

}  // namespace rondo::http2::internal
