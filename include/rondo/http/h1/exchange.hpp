#pragma once

#include <memory>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/client/connection_pool.hpp>
#include <rondo/http/client/exchange.hpp>
#include <rondo/http/client/request.hpp>
#include <rondo/http/h1/incoming_body.hpp>
#include <rondo/http/h1/response_parser.hpp>
#include <rondo/http/h1/upgraded_stream.hpp>
#include <rondo/http/h1/upload.hpp>
#include <rondo/http/stopwatch.hpp>
#include <rondo/net/connection_errors.hpp>
#include <rondo/sync/finally.hpp>
#include <rondo/sync/when_any.hpp>
#include <rondo/time/timeout.hpp>
#include <string>
#include <system_error>
#include <utility>

namespace rondo::http::internal {

/// One request and its response. It holds a connection until the response's body has been read,
/// and gives that back to the pool if it is in step; otherwise the connection is closed.
template <class = void>
class exchange final : public client_exchange<> {
 public:
  exchange(std::shared_ptr<connection_pool<>> pool, client_request&& request)
      : client_exchange(std::move(request)), pool_(std::move(pool)) {}

  /// Sends the request and waits for the final head.
  task<> perform() { co_await finally(await_final_head(), end_upload_if_over()); }

  task<> end_upload() override { return upload_->give_up(); }

  [[nodiscard]] any_stream take_tunnel() override {
    if (!upgraded_) return client_exchange::take_tunnel();
    return upgraded_stream(std::move(upgraded_));
  }

  void discard_body() override { body_->discard_buffered(); }

 private:
  [[nodiscard]] body_reader& raw_body() noexcept override { return *body_; }
  void close_body(const std::shared_ptr<const void>& owner) noexcept override {
    if (body_) body_->waits.close(owner);
  }

  class response_body final : public incoming_body {
   public:
    response_body(exchange& owner, lowlevel::read_buffer<any_stream>& input) noexcept
        : incoming_body(input, owner.head.body, owner.pool_->options.max_head,
                        owner.pool_->options.max_body),
          owner_(owner) {}

   private:
    task<bool> await_input() override {
      bool in_time = false;
      {
        const stopwatch timed(silence_);
        in_time =
            co_await owner_.advance(owner_.pool_->options.body_timeout.after(now() - silence_));
      }
      silence_ = {};
      co_return in_time;
    }
    [[nodiscard]] std::string describe() const override {
      return "read the body of " + owner_.describe();
    }
    [[nodiscard]] bool is_request() const noexcept override { return false; }
    void on_ended() override { owner_.release(was_irregular()); }

    bool before_read() override {
      if (const auto parked = std::move(owner_.parked_turn_)) owner_.turn_ = std::move(*parked);
      return owner_.upload_->uses_source();
    }

    task<> after_read() override { return owner_.end_upload_if_over(); }

    exchange& owner_;
    /// What reads that were cancelled have waited since input last came.
    duration silence_{};
  };

  static constexpr int max_interim_responses = 100;

  [[noreturn]] void fail(std::error_code code) const { throw error(code, describe()); }

  task<> await_final_head() {
    result<permit> turn =
        co_await as_result(with_timeout(pool_->options.connect_timeout, pool_->turns.acquire()));
    if (!turn) throw error(turn.error(), describe() + ", waiting for one of max_connections");
    turn_ = std::move(*turn);
    connection_ = pool_->take(asked.url().origin());
    bool answered = false;
    if (connection_) {
      // The server may have closed it just as the request left.
      answered = co_await attempt();
      if (!answered && !asked.is_repeatable()) fail(errc::unanswered);
    }
    if (!answered) {
      connection_ = pool_->adopt(co_await pool_->connect(asked.url()));
      answered = co_await attempt();
    }
    if (!answered)
      fail(connection_->input().failure() && asked.is_repeatable() ? connection_->input().failure()
                                                                   : errc::unanswered);
    // RFC 9112 9.5.
    if (head.status >= 300 && !head.keep_alive) upload_->stop();
    if (head.status == 101 || (asked.method() == "CONNECT" && head.status < 300))
      co_await leave_http();
    else if (upload_->complete() || upload_->uses_source())
      take_body_if_whole();
    body_.emplace(*this, connection_ ? connection_->input() : *whole_body_);
    if (body_->ended()) discard_body();
    if (turn_) parked_turn_ = pool_->park(std::move(turn_));
  }

  task<> leave_http() {
    if (!upload_->over()) co_await upload_->resume();
    upload_->rethrow();
    whole_body_.emplace(buffer());
    upgraded_ = std::move(connection_);
    turn_.release();
  }

  // Frees the connection at once, however long the program takes to read the body.
  void take_body_if_whole() {
    lowlevel::read_buffer<any_stream>& input = connection_->input();
    std::string_view rest = input.view();
    body_decoder trial(head.body, pool_->options.max_head);
    while (!rest.empty() && !trial.done() && !trial.error()) trial.decode(rest);
    if (!trial.done() || !rest.empty()) return;
    whole_body_.emplace(buffer(input.view()));
    input.consume(input.view().size());
    release(trial.was_irregular());
  }

  // The caller may destroy the source as soon as an await has shown that the exchange is over.
  task<> end_upload_if_over() {
    const bool over =
        !body_ || !connection_ || body_->failure() || body_->waits.is_closed() || upload_->over();
    if (upload_ && over) co_await upload_->give_up();
  }

  // False if the connection ended before any of a response came.
  task<bool> attempt() {
    upload_.emplace(asked, *connection_);
    lowlevel::read_buffer<any_stream>& input = connection_->input();
    time_point end = pool_->options.head_timeout.after(now());
    for (int interim = 0; interim <= max_interim_responses; ++interim) {
      response_parser parser(asked.method(), pool_->options.max_head);
      while (!parser.parse(input.view())) {
        if (input.ended()) {
          const std::error_code cause = input.failure();
          if (interim == 0 && input.empty() && (!cause || is_disconnect(cause))) co_return false;
          fail(cause ? cause : rondo::errc::unexpected_end);
        }
        const bool sending = !upload_->over();
        const bool in_time = co_await advance(end);
        if (!in_time) fail(rondo::errc::timed_out);
        if (sending) end = pool_->options.head_timeout.after(now());
      }
      if (parser.failed()) fail(parser.error());
      head = std::move(parser.head());
      input.consume(head.size);
      if (head.status >= 200 || head.status == 101) co_return true;
      asked.notify_interim(head.status, head.headers);
    }
    fail(errc::head_too_large);
  }

  // Waits for input, and meanwhile sends; `end` counts only when there is nothing left to send.
  // False if the server took too long either way.
  task<bool> advance(time_point end) {
    upload_->rethrow();
    const std::error_code unsent = connection_->output().failure();
    if (unsent == rondo::errc::timed_out) co_return false;
    // A server that has gone may have answered first. One that is there would wait for the rest.
    if (unsent && !is_disconnect(unsent)) fail(unsent);
    if (upload_->over()) {
      const result<> filled = co_await as_result(with_deadline(end, connection_->input().fill()));
      co_return filled.has_value();
    }
    co_await when_any(connection_->input().fill(), upload_->resume());
    upload_->rethrow();
    co_return true;
  }

  void release(bool irregular) {
    if (!connection_) return;
    const bool in_step = head.keep_alive && !irregular && upload_->complete() &&
                         connection_->input().empty() && !connection_->input().ended() &&
                         !asked.headers().has_token("Connection", "close");
    connection_ptr connection = std::move(connection_);
    if (in_step) pool_->keep(asked.url().origin(), std::move(connection));
    turn_.release();
    parked_turn_.reset();
  }

  std::shared_ptr<connection_pool<>> pool_;
  permit turn_;
  std::shared_ptr<permit> parked_turn_;
  connection_ptr connection_;
  connection_ptr upgraded_;
  std::optional<lowlevel::read_buffer<any_stream>> whole_body_;
  std::optional<upload<>> upload_;
  std::optional<response_body> body_;
};

}  // namespace rondo::http::internal
