#pragma once

#include <algorithm>
#include <chrono>
#include <exception>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_writer.hpp>
#include <rondo/http/reply_plan.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/request_parser.hpp>
#include <rondo/http/response.hpp>
#include <rondo/http/server_link.hpp>
#include <rondo/http/service.hpp>
#include <rondo/http/tunnel.hpp>
#include <rondo/sync/finally.hpp>
#include <rondo/sync/shield.hpp>
#include <rondo/sync/when_all.hpp>
#include <rondo/time/now.hpp>
#include <rondo/time/timeout.hpp>
#include <string>
#include <system_error>
#include <utility>

namespace rondo::http::internal {

/// Answers requests from the first byte of one until the connection is idle again or over. All that
/// a busy connection needs is here, so that an idle one holds none of it.
class session {
 public:
  /// True if the connection is idle, and false if it is over.
  template <rondo::stream Stream>
  static task<bool> run(Stream& peer, buffer first, service& server, const drain_signal* drain) {
    stream_transport<Stream> wire(peer);
    session self(wire, std::move(first), server, drain);
    co_await when_all(self.answer_all(), self.link_.output.pump());
    if (self.link_.output.failure()) {
      server.count_disconnect();
      wire.reset();
      co_return false;
    }
    if (!self.open_) co_await self.close();
    co_return self.open_;
  }

  session(session&&) = delete;
  ~session() {
    // A plain close would pass for the end of the body.
    if (unfinished_ == framing::kind::until_close) link_.output.sink().reset();
  }

 private:
  session(transport& wire, buffer first, service& server, const drain_signal* drain) noexcept
      : server_(server), link_(wire, std::move(first), server.options, server.budget, drain) {}

  task<> answer_all() {
    std::optional<time_point> give_way_at;
    while (open_ && !link_.input.empty() && !link_.output.failure()) {
      request_parser parser(link_.options.max_head);
      if (!parser.parse(link_.input.view())) co_await await_head(parser);
      if (parser.failed()) refuse(parser.head().method, parser.error());
      if (!open_) break;
      link_.input.consume_head(parser.head().size);
      if (!give_way_at && !link_.input.empty()) give_way_at = now() + pipelining_slice;
      request asked(link_, parser.head());
      std::exception_ptr interrupted;
      try {
        response reply;
        reply_plan plan;
        try {
          reply = co_await server_.answer(asked);
          plan = make_plan(asked, reply);
        } catch (const cancelled&) {
          throw;
        } catch (...) {
          reply = error_response(asked);
          plan = make_plan(asked, reply);
        }
        if (!queue(asked, reply, plan)) co_await complete(asked, reply, plan);
      } catch (...) {
        interrupted = std::current_exception();
      }
      asked.body_.waits.close();
      if (asked.body_.waits.busy()) co_await shield(end_waits(asked.body_.waits));
      if (interrupted) std::rethrow_exception(interrupted);
      if (give_way_at && !link_.input.empty() && now() >= *give_way_at) {
        give_way_at.reset();
        co_await low_priority();
      }
      // Some clients follow a body with a blank line, which is not the start of a head.
      if (link_.input.view() == crlf) link_.input.consume(crlf.size());
    }
    link_.output.finish();
  }

  // Tasks that a handler spawned may still be waiting on what is about to be destroyed.
  static task<> end_waits(wait_scope& waits) {
    waits.close();
    co_await waits.join();
  }

  task<> await_head(request_parser& parser) {
    memory_budget::share held(link_.budget);
    link_.input.trim();
    const time_point end = link_.options.head_timeout.after(now());
    do {
      if (!held.resize(link_.input.view().size())) co_return refuse({}, errc::out_of_budget);
      const result<> filled = co_await as_result(with_deadline(end, link_.input.fill()));
      if (filled && !link_.input.ended()) continue;
      open_ = false;
      const std::error_code cause = filled ? link_.input.failure() : rondo::errc::timed_out;
      if (link_.input.view().find_first_not_of(crlf) != npos)
        refuse({}, cause ? cause : rondo::errc::unexpected_end);
      break;
    } while (!parser.parse(link_.input.view()));
  }

  static response refusal(std::error_code cause) {
    return response::text(cause.message() + '\n', status_for(cause));
  }

  void refuse(std::string_view method, std::error_code cause) {
    open_ = false;
    request_head asked;
    asked.method = method;
    response reply = refusal(cause);
    const reply_plan plan(asked, reply, false);
    plan.write_head(reply, link_.output);
    if (plan.has_body) link_.output.append(reply.body());
  }

  // Answers for the exception that is being handled.
  response error_response(request& asked) {
    try {
      throw;
    } catch (const status_error& chosen) {
      return response::text(chosen.what() + std::string("\n"), chosen.status());
    } catch (...) {
      if (!report_unless(asked.body_.failure())) return refusal(asked.body_.failure());
    }
    return response::standard(500);
  }

  // Reports the exception that is being handled, unless it is only the client's `fault` coming out.
  bool report_unless(std::error_code fault) {
    try {
      throw;
    } catch (const std::system_error& known) {
      if (fault && known.code() == fault) return false;
      server_.report(std::current_exception());
    } catch (...) {
      server_.report(std::current_exception());
    }
    return true;
  }

  reply_plan make_plan(request& asked, response& reply) {
    if (reply.speaker_) check_handover(asked, reply);
    reply_plan plan(asked.head_, reply, reply.producer_ != nullptr);
    if (!plan.has_body) reply.producer_.reset();
    // A producer may yet read the request's body, which must then be asked for first.
    const bool may_read = reply.producer_ || reply.speaker_;
    if (may_read && reply.status() < 300) asked.body_.invite();
    const bool in_step =
        may_read ? !asked.body_.uninvited() && !asked.body_.failure() : asked.body_.abandon();
    asked.body_.never_invite();
    // A refusal's producer is unlikely to read the rest, and by then it is too late to say so.
    const bool left_unread = may_read && reply.status() >= 300 && !asked.body_.ended();
    plan.keep_alive = plan.keep_alive && in_step && !left_unread && !link_.draining();
    return plan;
  }

  static void check_handover(const request& asked, response& reply) {
    if (reply.status() == 101) {
      const std::string_view protocol = reply.headers().get("Upgrade").value_or("");
      if (!asked.offers_upgrade(protocol))
        reply = response::standard(426).with("Upgrade", protocol);
    } else if (asked.method() != "CONNECT" || reply.status() >= 300) {
      throw usage_error("rondo: response::connect is for a 2xx answer to CONNECT");
    }
  }

  // True if that was all there is to do.
  bool queue(const request& asked, const response& reply, reply_plan& plan) {
    open_ = plan.keep_alive;
    plan.write_head(reply, link_.output);
    if (plan.has_body && !reply.producer_ && reply.body().size() <= link_.output.room()) {
      link_.output.append(reply.body());
      plan.has_body = false;
    }
    return !plan.has_body && !reply.speaker_ && asked.body_.ended() && link_.output.room() > 0;
  }

  task<> complete(request& asked, response& reply, const reply_plan& plan) {
    if (plan.has_body) co_await send_body(asked, reply, plan.body);
    if (reply.speaker_) co_await hand_over(asked, reply);
    if (open_) open_ = asked.body_.abandon();
    if (open_) open_ = co_await asked.body_.skip();
    co_await link_.output.await_room();
  }

  task<> send_body(request& asked, response& reply, framing body) {
    wait_scope waits;
    body_writer writer(link_.output, body, waits);
    unfinished_ = body.by;
    co_await finally(write_body(asked, reply, writer), end_waits(waits));
  }

  task<> write_body(request& asked, response& reply, body_writer& writer) {
    try {
      if (reply.producer_)
        co_await (*reply.producer_)(writer);
      else
        co_await writer.write(reply.body());
      co_await writer.shutdown();
      unfinished_.reset();
    } catch (const cancelled&) {
      throw;
    } catch (...) {
      open_ = false;
      report_unless(link_.output.failure() ? link_.output.failure() : asked.body_.failure());
    }
  }

  task<> hand_over(request& asked, response& reply) {
    const bool in_step = co_await asked.body_.skip();
    co_await link_.output.await_flushed();
    if (!in_step || link_.output.failure()) co_return;
    wait_scope waits;
    tunnel stream(link_.input, link_.output.sink(), waits);
    try {
      co_await finally((*reply.speaker_)(stream), end_waits(waits));
    } catch (const cancelled&) {
      throw;
    } catch (...) {
      unfinished_ = framing::kind::until_close;
      report_unless(stream.failure());
    }
  }

  // Closing with input unread sends a reset, which can destroy the response (RFC 9112 9.6).
  task<> close() {
    if (unfinished_ == framing::kind::until_close) co_return;
    const time_point end = link_.options.linger_timeout.after(now());
    const delay silence =
        link_.draining() ? link_.options.drain_grace : delay(std::chrono::seconds(2));
    result<> going = co_await link_.output.sink().shutdown(link_.options.linger_timeout);
    while (going && !link_.input.ended() && now() < end) {
      link_.input.consume(link_.input.view().size());
      link_.input.trim();
      const time_point next = std::min(end, silence.after(now()));
      going = co_await as_result(with_deadline(next, link_.input.fill()));
    }
  }

  /// How long a client's pipelined requests may keep the loop.
  static constexpr std::chrono::milliseconds pipelining_slice{4};

  service& server_;
  server_link link_;
  /// Whether another request may follow.
  bool open_ = true;
  /// The framing of a body that has begun and not ended.
  std::optional<framing::kind> unfinished_;
};

}  // namespace rondo::http::internal
