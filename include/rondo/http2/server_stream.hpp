#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <rondo/core/yield.hpp>
#include <rondo/http2/admission.hpp>
#include <rondo/http2/inbound_body.hpp>
#include <rondo/http2/outbound_body.hpp>
#include <rondo/http2/request_fields.hpp>
#include <rondo/sync/when_any.hpp>
#include <string_view>
#include <utility>

namespace rondo::http2::internal {

class server_stream;

/// What the streams of one connection share.
class stream_owner {
 public:
  /// Its head has all come, or never will. It is to be given to `server_stream::run`.
  virtual void on_ready(server_stream& stream) noexcept = 0;
  /// Lets the requests that have begun finish, and takes no more.
  virtual void wind_down() noexcept = 0;
  /// A stream is being destroyed. It still has its ticket.
  virtual void on_stream_ending() noexcept = 0;

 protected:
  ~stream_owner() = default;
};

/// One request and its response. It lasts until its handler has ended, even if it is reset.
class server_stream final : public stream_events,
                            public lowlevel::list_hook<server_stream>,
                            public lowlevel::pooled,
                            private wire::served_connection {
 public:
  server_stream(stream_owner& owner, admission& gate, session& frames, std::int32_t id,
                any_stream& peer, wire::service& shared) noexcept
      : served_connection(peer, shared),
        owner_(owner),
        ticket_(gate),
        session_(frames),
        id_(id),
        fields_(shared.options.max_head),
        input_(*this),
        output_(frames, id_, shared.options.write_timeout, "response"),
        share_(shared.budget.get()) {}
  server_stream(server_stream&&) = delete;
  ~server_stream() override {
    session_.abandon(id_, is_answered_in_full_ ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR);
    owner_.on_stream_ending();
  }

  [[nodiscard]] bool has_head() const noexcept { return has_head_; }

  static task<> run(std::unique_ptr<server_stream> owned) {
    const std::unique_ptr<server_stream> self = std::move(owned);
    http::request asked(self->fields_.head(), self->input_, *self);
    std::optional<http::response> reply;
    std::error_code failure = std::make_error_code(std::errc::operation_canceled);
    try {
      if (!self->is_wanted()) co_return;
      if (self->ticket_.must_wait()) co_await self->await_turn();
      if (self->is_closed_) co_return;
      self->ticket_.start();
      try {
        if (self->fields_.fault())
          self->refuse(asked, reply);
        else
          self->submit(asked, reply.emplace(co_await self->shared_.handle_request(asked)));
      } catch (const cancelled&) {
        throw;
      } catch (...) {
        self->submit(asked, reply.emplace(wire::error_response(self->shared_, asked)));
      }
      if (self->is_producing_) co_await self->produce(asked, *reply);
      // Most bodies go out with the connection's next write, and need no timer.
      if (self->is_sending()) co_await next_tick();
      while (self->is_sending()) co_await self->output_.await_progress();
      failure = self->conclude();
    } catch (const cancelled&) {  // NOLINT(bugprone-empty-catch): the stream is reset below.
    } catch (...) {
      asked.report(std::current_exception());
    }
    // The response's body must not be read once it has gone.
    if (!self->is_answered_in_full_) self->session_.abandon(self->id_, NGHTTP2_INTERNAL_ERROR);
    if (reply) reply->run_finish_hooks(asked, self->output_.sent(), failure);
    // Tasks that the handler spawned may still be waiting on the request.
    co_await self->input_.waits.join();
    reply.reset();
    if (self->is_answered_in_full_ && !self->is_closed_) co_await self->await_close();
  }

 private:
  class request_body final : public inbound_body {
   public:
    explicit request_body(server_stream& stream) noexcept
        : inbound_body(stream.session_, stream.id_, stream.shared_.options.max_body),
          stream_(stream),
          pace_(stream.shared_.options),
          share_(stream.shared_.budget.get()) {}

   private:
    task<> await_more() override {
      stream_.invite();
      stream_.charge();
      const duration patience = pace_.patience(received());
      const wire::stopwatch timed = pace_.time_wait();
      co_await await_change(patience);
    }
    bool may_hold(std::size_t size) noexcept override { return share_.resize(size); }
    [[nodiscard]] std::string describe() const override { return "read a request body"; }

    server_stream& stream_;
    wire::body_pace pace_;
    http::memory_budget::share share_;
  };

  // The request.

  void on_field(std::string_view name, std::string_view value) override {
    has_head_ ? input_.add_trailer(name, value, shared_.options.max_head)
              : fields_.add(name, value);
    constexpr std::size_t small_head = 4096;
    if ((has_head_ || fields_.size() > small_head) && !charge())
      has_head_ ? input_.drop(http::errc::out_of_budget)
                : fields_.refuse(http::errc::out_of_budget);
  }

  void on_fields_end(bool is_last) override {
    if (std::exchange(has_head_, true)) return;
    fields_.finish();
    input_.stated_length = is_last ? 0 : fields_.length();
    owes_continue_ = fields_.expects_continue() && !is_last;
    owner_.on_ready(*this);
  }

  void on_data(std::string_view bytes) override {
    input_.add(bytes);
    if (!charge()) input_.drop(http::errc::out_of_budget);
    if (is_answered_in_full_) changed_.notify();
  }

  void on_input_end() noexcept override { input_.finish(); }

  void on_silence(std::error_code cause) noexcept override {
    input_.cut(cause);
    if (output_.has_unsent()) output_.fail(cause);
    is_peer_gone_ = true;
    changed_.notify();
  }

  void on_close(std::error_code cause) noexcept override {
    is_closed_ = true;
    is_peer_gone_ = is_peer_gone_ || cause;
    input_.cut(cause ? cause : errc::unexpected_end);
    if (cause) output_.fail(cause);
    if (is_submitted_) ticket_.settle();
    changed_.notify();
    if (!has_head_) owner_.on_ready(*this);
  }

  /// Counts the head and the unread body against `max_buffered`. False if that has no room.
  bool charge() noexcept { return share_.resize(fields_.size() + input_.buffered()); }

  bool is_wanted() noexcept {
    if (is_closed_) return false;
    // A 503 could wait long for a window, and the head would be held meanwhile.
    const bool has_room = charge();
    if (has_room && !fields_.is_connect()) return true;
    session_.abandon(id_, has_room ? NGHTTP2_HTTP_1_1_REQUIRED : NGHTTP2_REFUSED_STREAM);
    return false;
  }

  task<> await_turn() {
    while (ticket_.must_wait() && !is_closed_)
      co_await when_any(ticket_.await_turn(), changed_.wait("wait for an HTTP/2 stream to close"));
  }

  void invite() {
    if (std::exchange(owes_continue_, false)) send_interim(100, {});
  }

  task<> disconnected() override { return input_.waits.guard_task(await_disconnect()); }
  task<> await_disconnect() {
    while (!is_peer_gone_)
      co_await lowlevel::propagate(changed_.wait("wait for an HTTP/2 stream to be reset"));
  }

  // The response.

  void send_interim(int status, http::headers_view fields) override {
    constexpr std::size_t most_queued = 64;
    if (is_submitted_ || is_closed_ ||
        (status != 100 &&
         ::nghttp2_session_get_outbound_queue_size(session_.native()) > most_queued))
      return;
    const wire::numeral code(static_cast<std::uint64_t>(status));
    const field_list& list = session_.fields().add(":status", code).add_all(fields);
    check(::nghttp2_submit_headers(session_.native(), NGHTTP2_FLAG_NONE, id_, nullptr, list.data(),
                                   list.size(), nullptr));
    session_.send_soon();
  }

  [[gnu::cold]] void refuse(http::request& asked, std::optional<http::response>& reply) {
    shared_.handle_request.on_refusal(asked);
    submit(asked, reply.emplace(wire::refusal(fields_.fault())));
  }

  // If it throws, it has submitted nothing.
  void submit(http::request& asked, http::response& reply) {
    if (reply.has_tunnel()) reply = http::response::standard(426);
    asked.run_response_hooks(reply);
    const http::headers& fields = reply.headers();
    const bool is_plain = fields.is_untouched();
    const wire::response_content content(asked.method(), reply,
                                         is_plain ? std::nullopt : wire::declared_length(fields));
    is_producing_ = content.is_sent && reply.is_streamed();
    if (is_producing_ && reply.status() < 300) invite();
    const std::string_view whole = content.is_sent ? reply.body() : std::string_view();
    has_body_ = is_producing_ || !whole.empty();
    is_producing_ ? output_.set_length(content.length) : output_.set_whole(whole);
    submit_head(reply, content.is_described ? content.length : std::nullopt);
    if (has_body_ && !is_producing_) ticket_.hold_output(whole.size());
    if (!is_plain && fields.has_token("Connection", "close")) owner_.wind_down();
  }

  [[nodiscard]] bool is_sending() const noexcept { return has_body_ && !output_.is_done(); }

  void submit_head(const http::response& reply, std::optional<std::uint64_t> length) {
    const wire::numeral code(static_cast<std::uint64_t>(reply.status()));
    const wire::numeral size(length.value_or(0));
    field_list& list = session_.fields().add_known(":status", code).add_all(reply.headers());
    if (reply.headers().is_untouched() || !reply.headers().contains("Date"))
      list.add_known("date", wire::current_date());
    if (length) list.add_known("content-length", size);
    if (!is_closed_)
      check(::nghttp2_submit_response(session_.native(), id_, list.data(), list.size(),
                                      has_body_ ? session::body_provider() : nullptr));
    is_submitted_ = true;
    session_.send_soon();
  }

  ssize_t read_output(mutable_bytes into, std::uint32_t& flags) override {
    return output_.read(into, flags);
  }

  task<> produce(http::request& asked, http::response& reply) {
    try {
      co_await reply.write_body(output_, asked);
    } catch (const cancelled&) {
      throw;
    } catch (...) {
      const std::error_code known = output_.failure() ? output_.failure() : input_.failure();
      if (!wire::clients_fault(known)) asked.report(std::current_exception());
      has_producer_failed_ = !output_.failure();
      output_.break_off();
    }
  }

  // Gives what `outcome::failure` is to say.
  std::error_code conclude() noexcept {
    ticket_.release_output();
    is_answered_in_full_ = !output_.failure();
    return has_producer_failed_ ? errc::abandoned : output_.failure();
  }

  // A reset would drop frames that nghttp2 still holds. Once those have gone, a client that is
  // still sending gets a moment, since some take even a reset with NO_ERROR for a failure.
  task<> await_close() {
    const std::uint64_t enough = input_.received() + buffer::receive_size;
    const time_point end = shared_.options.linger_timeout.after(now());
    input_.drop(errc::closed);
    while (!is_closed_) {
      const bool is_out = ::nghttp2_session_get_stream_local_close(session_.native(), id_) == 1;
      if (is_out && (is_peer_gone_ || input_.received() > enough || now() >= end)) break;
      const result<> changed = co_await as_result(with_timeout(
          std::chrono::seconds(1), changed_.wait("wait for an HTTP/2 request to end")));
      if (!changed && is_out) break;
    }
  }

  stream_owner& owner_;
  admission::ticket ticket_;
  session& session_;
  std::int32_t id_;
  request_fields fields_;
  request_body input_;
  outbound_body output_;
  http::memory_budget::share share_;
  lowlevel::notifier changed_;
  bool has_head_ = false;
  bool owes_continue_ = false;
  bool is_submitted_ = false;
  bool has_body_ = false;
  bool is_producing_ = false;
  bool has_producer_failed_ = false;
  bool is_answered_in_full_ = false;
  bool is_peer_gone_ = false;
  bool is_closed_ = false;
};

}  // namespace rondo::http2::internal
