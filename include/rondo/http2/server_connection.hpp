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
        admission_(given, load) {}

  task<> run_with(group& handlers, buffer& first) {
    handlers_ = &handlers;
    co_await when_all(run(std::move(first)), keep_deadlines());
  }

  // Streams.

  bool on_request(std::int32_t id) override {
    // nghttp2 would take streams past a GOAWAY's last one until that frame has gone out.
    if (is_wound_down_ || !admission_.has_room()) return false;
    stream_owner& self = *this;
    auto* const made = new server_stream(self, admission_, *this, id, peer_, shared_);
    arriving_.push_back(*made);
    attach(id, *made);
    return true;
  }

  void on_ready(server_stream& stream) noexcept override {
    ready_.push_back(stream);
    // A faulty head ends as its reset is written, and then no read follows.
    if (!stream.has_head()) changed_.notify();
  }

  void after_input() override {
    while (server_stream* const next = ready_.pop_front())
      handlers_->spawn(&server_stream::run, std::unique_ptr<server_stream>(next));
    if (!is_in_head() && has_preface()) head_since_.reset();
    if (!is_in_head() || std::exchange(timed_head_, heads_begun()) == heads_begun()) return;
    head_since_ = now();
    changed_.notify();
  }

  void on_stream_ending() noexcept override {
    if (admission_.streams() > 1) return;
    idle_since_ = now();
    if (has_input_ended()) changed_.notify();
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
        options.idle_timeout.after(admission_.streams() == 0 ? idle_since_ : present);
    const time_point closes = std::min(idle_ends, drain_ends_.value_or(time_point::max()));
    const time_point head_ends =
        head_since_ ? options.head_timeout.after(*head_since_) : time_point::max();
    if (present >= head_ends) {
      terminate(NGHTTP2_ENHANCE_YOUR_CALM);
      return time_point::max();
    }
    if (has_input_ended() && admission_.streams() == (arriving_.empty() ? 0U : 1U))
      terminate(NGHTTP2_NO_ERROR);
    if (present >= closes) wind_down();
    return is_wound_down_ ? head_ends : std::min(closes, head_ends);
  }

  any_stream& peer_;
  wire::service& shared_;
  admission admission_;
  group* handlers_ = nullptr;
  /// The streams that have no task yet, which this owns.
  lowlevel::intrusive_list<server_stream> arriving_;
  lowlevel::intrusive_list<server_stream> ready_;
  lowlevel::notifier changed_;
  time_point idle_since_ = now();
  /// When the preface or an unfinished head began, and which head that is.
  std::optional<time_point> head_since_ = now();
  std::uint64_t timed_head_ = 0;
  std::optional<time_point> drain_ends_;
  bool is_wound_down_ = false;
};

}  // namespace rondo::http2::internal
