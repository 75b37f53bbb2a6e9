#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/core/yield.hpp>
#include <rondo/http/connection_info.hpp>
#include <rondo/http/h1/body_encoder.hpp>
#include <rondo/http/h1/incoming_body.hpp>
#include <rondo/http/h1/request_body.hpp>
#include <rondo/http/h1/request_parser.hpp>
#include <rondo/http/h1/response_plan.hpp>
#include <rondo/http/h1/response_sink.hpp>
#include <rondo/http/h1/send_backlog.hpp>
#include <rondo/http/h1/upgraded_connection.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/response.hpp>
#include <rondo/http/server/error_response.hpp>
#include <rondo/http/server/service.hpp>
#include <rondo/http/tunnel.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/time/now.hpp>
#include <rondo/time/timeout.hpp>
#include <string_view>
#include <system_error>
#include <utility>

namespace rondo::http::internal {

/// Answers requests from the first byte of one until the connection is idle again or over. All that
/// a busy connection needs is here, so that an idle one holds none of it.
class session final : private served_connection {
 public:
  /// True if the connection is idle. Otherwise it is over, unless `upgraded` has been set. For a
  /// whole request with a small response, it awaits nothing but the handler.
  static task<bool> run(any_stream stream, buffer first, service& shared,
                        std::unique_ptr<upgraded_connection>& upgraded, bool& has_backlog) {
    session self(stream, std::move(first), shared, has_backlog);
    std::exception_ptr interrupted;
    try {
      while (self.has_input()) {
        if (self.has_backlog_ || !self.parse_head()) co_await self.await_head();
        request* const asked = self.begin_request();
        if (asked == nullptr) break;
        try {
          self.queue(co_await shared.handle_request(*asked));
        } catch (const cancelled&) {
          throw;
        } catch (...) {
          self.queue_error_response();
        }
        if (!self.try_end_request()) co_await self.complete_request();
        if (self.is_handing_over_) break;
        if (self.has_had_its_turn()) co_await low_priority();
      }
      self.prepare_quick_close();
      if (!self.is_handing_over_ &&
          (!self.output_.try_flush() || !self.keep_alive_ || self.output_.failure()))
        co_await self.finish();
    } catch (...) {
      interrupted = std::current_exception();
    }
    // Other tasks may still be using the session.
    if (self.current_) co_await self.current_->body.waits.join();
    if (self.output_.is_flushing()) co_await self.output_.stop();
    if (interrupted) self.give_up(interrupted);
    if (self.is_handing_over_) upgraded = self.hand_over();
    co_return self.keep_alive_;
  }

  ~session() override {
    // A plain close would pass for the end of the body.
    if (is_cut_short_) reset();
  }

 private:
  /// How long a client's pipelined requests may keep the loop.
  static constexpr std::chrono::milliseconds pipelining_slice{4};

  struct current_request {
    explicit current_request(session& owner) noexcept
        : body(owner.input_, owner.output_, owner.shared_, owner.parser_.head()),
          asked(owner.parser_.head(), body, owner) {}

    request_body body;
    request asked;
    /// Kept while part of it is unsent, or it has hooks to run.
    std::optional<response> reply;
    std::uint64_t content_taken = 0;
    bool is_answered = false;
    bool has_unsent = false;
    bool producer_failed = false;
  };

  session(any_stream& stream, buffer first, service& shared, bool& has_backlog) noexcept
      : served_connection(stream, shared),
        input_(stream, std::move(first)),
        output_(stream, shared.options.write_timeout),
        parser_(shared.options.max_head),
        has_backlog_(has_backlog) {}

  // Reading a request.

  [[nodiscard]] bool has_input() const noexcept {
    return keep_alive_ && !input_.empty() && !output_.failure();
  }

  bool parse_head() {
    // Earlier responses go out together, as soon as this request has to wait for anything.
    if (!output_.empty()) output_.flush_soon();
    return parser_.parse(input_.view());
  }

  task<> await_head() {
    if (std::exchange(has_backlog_, false)) {
      const result<> drained =
          co_await drain_backlog(*peer_.target<tcp_stream>(), shared_.options.write_timeout);
      output_.fail(drained.error());
      keep_alive_ = drained.has_value();
      if (!keep_alive_ || parse_head()) co_return;
    }
    memory_budget::share held(budget());
    input_.trim();
    const time_point end = shared_.options.head_timeout.after(now());
    do {
      if (!held.resize(input_.size())) co_return refuse({}, errc::out_of_budget);
      const result<> filled = co_await as_result(with_deadline(end, input_.fill()));
      if (filled && !input_.ended()) continue;
      keep_alive_ = false;
      const std::error_code cause = filled ? input_.failure() : rondo::errc::timed_out;
      if (input_.view().find_first_not_of(crlf) != npos)
        refuse({}, cause ? cause : rondo::errc::unexpected_end);
      break;
    } while (!parser_.parse(input_.view()));
  }

  // Null if there is none to answer.
  request* begin_request() {
    if (parser_.failed()) refuse(parser_.head(), parser_.error());
    if (!keep_alive_) return nullptr;
    input_.consume_pinned(parser_.head().size);
    if (!input_.empty() && !turn_end_) turn_end_ = now() + pipelining_slice;
    return &current_.emplace(*this).asked;
  }

  // Of `parsed`, only the request line is used.
  [[gnu::cold]] void refuse(const request_head& parsed, std::error_code cause) {
    keep_alive_ = false;
    request_head head;
    head.method = parsed.method;
    head.target = parsed.target;
    memory_body nothing({});
    request asked(head, nothing, *this);
    response reply = refusal(cause);
    try {
      shared_.handle_request.on_refusal(asked);
    } catch (...) {
      asked.report(std::current_exception());
    }
    asked.run_response_hooks(reply);
    const response_plan plan(head, reply);
    const std::string_view content = plan.has_body ? reply.body() : "";
    plan.write(reply, content, output_);
    reply.run_finish_hooks(asked, content.size(), input_.failure());
  }

  // Writing its response.

  // Queues the head, and the body if that is whole and small. It keeps the response if there is
  // more to do for it.
  void queue(response&& reply) {
    if (reply.has_tunnel()) check_tunnel(current_->asked, reply);
    current_->asked.run_response_hooks(reply);
    plan_ = response_plan(parser_.head(), reply);
    const bool may_read_on = (plan_.has_body && reply.is_streamed()) || reply.has_tunnel();
    const bool stays_in_step = current_->body.settle(may_read_on, reply.status());
    plan_.keep_alive = plan_.keep_alive && stays_in_step && !shared_.server.drain().requested();
    const bool fits =
        plan_.has_body && !reply.is_streamed() && reply.body().size() <= output_.room();
    plan_.write(reply, fits ? reply.body() : std::string_view(), output_);
    keep_alive_ = plan_.keep_alive;
    was_last_request_ = !parser_.head().keep_alive && current_->body.length() == 0 && fits;
    current_->is_answered = true;
    current_->has_unsent = (plan_.has_body && !fits) || reply.has_tunnel();
    current_->content_taken = fits ? reply.body().size() : 0;
    if (current_->has_unsent || reply.has_finish_hooks()) current_->reply.emplace(std::move(reply));
  }

  [[gnu::cold]] void queue_error_response() { queue(error_response(shared_, current_->asked)); }

  void send_interim(int status, headers_view fields) override {
    if (!current_ || current_->is_answered || parser_.head().minor_version == 0 ||
        output_.room() == 0)
      return;
    output_.append("HTTP/1.1 ", numeral(static_cast<std::uint64_t>(status)), " ",
                   reason_phrase(status), crlf, fields.text(), crlf);
    output_.flush_soon();
  }

  // Runs the response's `on_finished` hooks, if they have not run.
  void note_finished(std::error_code failure) noexcept {
    if (!current_ || !current_->reply) return;
    const std::uint64_t taken = current_->content_taken;
    const bool is_stuck = failure && failure != rondo::errc::abandoned;
    const std::uint64_t lost = is_stuck ? std::min<std::uint64_t>(taken, output_.size()) : 0;
    current_->reply->run_finish_hooks(current_->asked, taken - lost, failure);
  }

  static void check_tunnel(const request& asked, response& reply) {
    if (reply.status() == 101) {
      const std::string_view protocol = reply.headers().get("Upgrade").value_or("");
      if (!asked.offers_upgrade(protocol))
        reply = response::standard(426).with("Upgrade", protocol);
    } else if (asked.method() != "CONNECT" || reply.status() >= 300) {
      throw usage_error("rondo: response::connect is for a 2xx answer to CONNECT");
    }
  }

  // True if the request is over, so that the caller need not suspend.
  bool try_end_request() {
    if (current_->has_unsent || !current_->body.ended() || current_->body.waits.busy() ||
        output_.room() == 0)
      return false;
    if (current_->reply) {
      // Behind pipelined requests, being queued has to count as being sent.
      if (input_.empty() && !output_.try_flush()) return false;
      note_finished(output_.failure());
    }
    next_request();
    return true;
  }

  task<> complete_request() {
    request_body& body = current_->body;
    if (current_->has_unsent) {
      task<> rest = current_->reply->has_tunnel() ? leave_http() : send_body();
      co_await rest;
    }
    if (is_handing_over_) co_return;
    if (current_->reply && !current_->reply->has_finish_hooks()) current_->reply.reset();
    output_.flush_now();
    if (keep_alive_) keep_alive_ = body.abandon();
    if (keep_alive_) keep_alive_ = co_await body.skip();
    task<> sent = current_->reply ? output_.await_flushed() : output_.await_room();
    co_await sent;
    const bool is_abandoned = current_->producer_failed && !output_.failure();
    note_finished(is_abandoned ? rondo::errc::abandoned : output_.failure());
    // Tasks that the handler spawned may still be waiting on the request.
    co_await body.waits.join();
    next_request();
  }

  void next_request() noexcept {
    current_.reset();
    // Some clients follow a body with a blank line, which is not the start of a head.
    if (input_.view() == crlf) input_.consume(crlf.size());
    if (!input_.empty()) parser_ = request_parser(shared_.options.max_head);
  }

  bool has_had_its_turn() {
    if (input_.empty() || !turn_end_ || now() < *turn_end_) return false;
    turn_end_.reset();
    output_.flush_now();
    return true;
  }

  task<> send_body() {
    response_sink sink(output_, plan_.body, shared_.options.write_timeout, current_->content_taken,
                       has_backlog_);
    is_cut_short_ = plan_.body.by == framing::kind::until_close;
    output_.flush_soon();
    try {
      co_await current_->reply->write_body(sink, current_->asked);
      is_cut_short_ = false;
    } catch (const cancelled&) {
      throw;
    } catch (...) {
      keep_alive_ = false;
      current_->producer_failed = true;
      report_unless(output_.failure() ? output_.failure() : current_->body.failure());
    }
  }

  task<> leave_http() {
    output_.flush_now();
    const bool in_step = co_await current_->body.skip();
    co_await output_.await_flushed();
    note_finished(output_.failure());
    if (!in_step || output_.failure()) co_return;
    is_handing_over_ = current_->reply->hands_over();
    if (is_handing_over_) co_return;
    tunnel stream(input_, &current_->asked);
    try {
      co_await current_->reply->run_tunnel(stream);
    } catch (const cancelled&) {
      throw;
    } catch (...) {
      is_cut_short_ = true;
      report_unless(stream.failure());
    }
  }

  // Reports the exception that is being handled, unless it is only the client's fault coming out.
  void report_unless(std::error_code known) noexcept {
    if (!clients_fault(known)) report(std::current_exception(), &current_->asked);
  }

  std::unique_ptr<upgraded_connection> hand_over() {
    const bool may_be_viewed = current_->asked.has_values();
    auto made = std::make_unique<upgraded_connection>(std::move(peer_), input_.take(), shared_,
                                                      current_->asked, *current_->reply);
    if (may_be_viewed) made->original_head = input_.take_pinned();
    return made;
  }

  // Ending.

  [[noreturn, gnu::cold]] void give_up(const std::exception_ptr& cause) {
    const std::error_code of_peer = input_.failure() ? input_.failure() : output_.failure();
    note_finished(of_peer ? of_peer : std::make_error_code(std::errc::operation_canceled));
    if (plan_.body.by == framing::kind::until_close && !output_.empty()) is_cut_short_ = true;
    std::rethrow_exception(cause);
  }

  // A client that asked for the close sends no more (RFC 9112 9.6). If its response fits the first
  // congestion window, that can share a packet with the FIN, and there is nothing to linger for.
  void prepare_quick_close() {
    constexpr std::size_t first_window = 14'000;
    if (!was_last_request_ || !input_.empty() || output_.empty() || output_.is_flushing() ||
        output_.size() > first_window)
      return;
    auto* const socket = peer_.target<tcp_stream>();
    closes_quickly_ = socket != nullptr && has_nothing_queued(*socket);
    if (closes_quickly_) socket->set_option(IPPROTO_TCP, TCP_CORK, 1);
  }

  task<> finish() {
    co_await output_.await_flushed();
    if (output_.failure()) {
      keep_alive_ = false;
      is_cut_short_ = true;
      if (output_.exception()) std::rethrow_exception(output_.exception());
      shared_.count_disconnect();
    }
    if (!keep_alive_ && !is_cut_short_) co_await linger();
  }

  // Closing with input unread sends a reset, which can destroy the response (RFC 9112 9.6).
  task<> linger() {
    const server_options& options = shared_.options;
    const time_point end = options.linger_timeout.after(now());
    const delay silence =
        shared_.server.drain().requested() ? options.drain_grace : delay(std::chrono::seconds(2));
    result<> going = co_await as_result(with_deadline(end, output_.sink().shutdown()));
    if (closes_quickly_ && !peer_.has_input()) co_return;
    while (going && !input_.ended() && now() < end) {
      input_.consume(input_.size());
      input_.trim();
      going = co_await as_result(with_deadline(std::min(end, silence.after(now())), input_.fill()));
    }
  }

  void reset() const {
    if (auto* const socket = output_.sink().layer<tcp_stream>()) static_cast<void>(socket->reset());
  }

  // What a request asks about its connection.

  task<> disconnected() override { return current_->body.waits.guard_task(await_disconnect()); }
  task<> await_disconnect() {
    co_await lowlevel::propagate(when_any(input_.await_end(), output_.await_failure()));
  }

  lowlevel::read_buffer<any_stream> input_;
  lowlevel::write_queue<any_stream> output_;
  request_parser parser_;
  std::optional<current_request> current_;
  response_plan plan_;
  std::optional<time_point> turn_end_;
  bool& has_backlog_;
  /// Whether another request may follow.
  bool keep_alive_ = true;
  /// The client must see a reset, because it could not tell a close from a proper end.
  bool is_cut_short_ = false;
  bool is_handing_over_ = false;
  /// The client asked for the close, in a request with no body, and the response was queued whole.
  bool was_last_request_ = false;
  bool closes_quickly_ = false;
};

}  // namespace rondo::http::internal
