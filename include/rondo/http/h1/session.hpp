#pragma once

#include <algorithm>
#include <chrono>
#include <exception>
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
class session final : private connection_info {
 public:
  /// True if the connection is idle, and false if it is over. For a whole request with a small
  /// response, it awaits nothing but the handler.
  static task<bool> run(any_stream stream, buffer first, service& shared) {
    session self(stream, std::move(first), shared);
    std::exception_ptr interrupted;
    try {
      while (self.has_input()) {
        if (!self.parse_head()) co_await self.await_head();
        request* const asked = self.begin_request();
        if (asked == nullptr) break;
        try {
          self.queue(co_await shared.handle_request(*asked));
        } catch (const cancelled&) {
          throw;
        } catch (...) {
          self.queue(error_response(shared.server, asked->body().failure()));
        }
        if (!self.try_end_request()) co_await self.complete_request();
        if (self.has_had_its_turn()) co_await low_priority();
      }
      if (!self.output_.try_flush() || !self.keep_alive_ || self.output_.failure())
        co_await self.finish();
    } catch (...) {
      interrupted = std::current_exception();
    }
    // Other tasks may still be using the session.
    if (self.current_) co_await self.current_->body.waits.join();
    if (self.output_.is_flushing()) co_await self.output_.stop();
    if (interrupted && self.plan_.body.by == framing::kind::until_close && !self.output_.empty())
      self.is_cut_short_ = true;
    if (interrupted) std::rethrow_exception(interrupted);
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
  };

  session(any_stream& stream, buffer first, service& shared) noexcept
      : shared_(shared),
        input_(stream, std::move(first)),
        output_(stream, shared.options.write_timeout),
        parser_(shared.options.max_head) {}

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
    memory_budget::share held(shared_.budget);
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
    if (parser_.failed()) refuse(parser_.head().method, parser_.error());
    if (!keep_alive_) return nullptr;
    input_.consume_pinned(parser_.head().size);
    if (!input_.empty() && !turn_end_) turn_end_ = now() + pipelining_slice;
    return &current_.emplace(*this).asked;
  }

  void refuse(std::string_view method, std::error_code cause) {
    keep_alive_ = false;
    request_head asked;
    asked.method = method;
    response reply = refusal(cause);
    const response_plan plan(asked, reply);
    plan.write(reply, plan.has_body ? reply.body() : "", output_);
  }

  // Writing its response.

  // Queues the head, and the body if that is whole and small. Otherwise it keeps the response for
  // `complete_request`.
  void queue(response&& reply) {
    if (reply.has_tunnel()) check_tunnel(current_->asked, reply);
    plan_ = response_plan(parser_.head(), reply);
    const bool may_read_on = (plan_.has_body && reply.is_streamed()) || reply.has_tunnel();
    const bool stays_in_step = current_->body.settle(may_read_on, reply.status());
    plan_.keep_alive = plan_.keep_alive && stays_in_step && !shared_.server.drain().requested();
    const bool fits =
        plan_.has_body && !reply.is_streamed() && reply.body().size() <= output_.room();
    plan_.write(reply, fits ? reply.body() : std::string_view(), output_);
    keep_alive_ = plan_.keep_alive;
    if ((plan_.has_body && !fits) || reply.has_tunnel()) unsent_.emplace(std::move(reply));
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
  bool try_end_request() noexcept {
    if (unsent_ || !current_->body.ended() || current_->body.waits.busy() || output_.room() == 0)
      return false;
    next_request();
    return true;
  }

  task<> complete_request() {
    request_body& body = current_->body;
    if (unsent_) {
      task<> rest = unsent_->has_tunnel() ? run_tunnel() : send_body();
      co_await rest;
    }
    unsent_.reset();
    output_.flush_now();
    if (keep_alive_) keep_alive_ = body.abandon();
    if (keep_alive_) keep_alive_ = co_await body.skip();
    co_await output_.await_room();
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
    response_sink sink(output_, plan_.body, shared_.options.write_timeout);
    is_cut_short_ = plan_.body.by == framing::kind::until_close;
    output_.flush_soon();
    try {
      co_await unsent_->write_body(sink);
      is_cut_short_ = false;
    } catch (const cancelled&) {
      throw;
    } catch (...) {
      keep_alive_ = false;
      report_unless(shared_.server,
                    output_.failure() ? output_.failure() : current_->body.failure());
    }
  }

  task<> run_tunnel() {
    output_.flush_now();
    const bool in_step = co_await current_->body.skip();
    co_await output_.await_flushed();
    if (!in_step || output_.failure()) co_return;
    tunnel stream(input_);
    try {
      co_await unsent_->run_tunnel(stream);
    } catch (const cancelled&) {
      throw;
    } catch (...) {
      is_cut_short_ = true;
      report_unless(shared_.server, stream.failure());
    }
  }

  // Ending.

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

  [[nodiscard]] const any_stream* stream() const noexcept override { return &output_.sink(); }
  [[nodiscard]] const drain_signal* drain() const noexcept override {
    return &shared_.server.drain();
  }

  [[nodiscard]] std::optional<socket_address> peer_address() const override {
    return shared_.peer_address_of(output_.sink());
  }

  task<> disconnected() override { return current_->body.waits.guard_task(await_disconnect()); }
  task<> await_disconnect() { co_await when_any(input_.await_end(), output_.await_failure()); }

  service& shared_;
  lowlevel::read_buffer<any_stream> input_;
  lowlevel::write_queue<any_stream> output_;
  request_parser parser_;
  std::optional<current_request> current_;
  response_plan plan_;
  std::optional<response> unsent_;
  std::optional<time_point> turn_end_;
  /// Whether another request may follow.
  bool keep_alive_ = true;
  /// The client must see a reset, because it could not tell a close from a proper end.
  bool is_cut_short_ = false;
};

}  // namespace rondo::http::internal
