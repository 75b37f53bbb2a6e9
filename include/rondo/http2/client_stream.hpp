#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <rondo/http2/client_connection.hpp>
#include <rondo/http2/inbound_body.hpp>
#include <rondo/http2/outbound_body.hpp>
#include <rondo/sync/finally.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo::http2::internal {

/// One request and its response. A job sends the request's body, beside whoever reads the response.
class client_stream final : public wire::client_exchange<>, private stream_events {
 public:
  client_stream(std::shared_ptr<wire::connection_pool<>> pool,
                std::shared_ptr<client_connection> link, http::client_request&& request)
      : client_exchange(std::move(request)),
        pool_(std::move(pool)),
        link_(std::move(link)),
        input_(*this),
        output_(*link_, id_, pool_->options.write_timeout, "request") {
    major_version = 2;
  }
  client_stream(client_stream&&) = delete;
  ~client_stream() override { cancel(); }

  /// Sends the request and waits for the final head. Gives why there is none, or throws.
  static task<std::error_code> perform(const std::shared_ptr<client_stream>& self) {
    if (self->link_->is_dead()) co_return errc::unexpected_end;
    self->submit();
    if (self->is_uploading_) self->upload_ = spawn(upload, self);
    co_await finally(self->await_final_head(), self->end_upload_if_over());
    if (self->thrown_) std::rethrow_exception(self->thrown_);
    co_return self->has_head_ ? std::error_code() : self->failure_;
  }

  /// Whether a streamed body has been read from, so that the request cannot be sent again.
  [[nodiscard]] bool has_used_source() const noexcept { return has_used_source_; }
  /// Whether any of a response has come.
  [[nodiscard]] bool was_heard() const noexcept { return head.status != 0; }

  task<> end_upload() override {
    if (!upload_) co_return;
    upload_->cancel();
    static_cast<void>(co_await as_result(*upload_));
    upload_.reset();
  }

  void discard_body() override { cancel(); }

 private:
  class response_body final : public inbound_body {
   public:
    explicit response_body(client_stream& stream) noexcept
        : inbound_body(*stream.link_, stream.id_, stream.pool_->options.max_body),
          stream_(stream) {}

    [[nodiscard]] bool is_request() const noexcept override { return false; }

   private:
    task<> await_more() override {
      const delay limit = stream_.pool_->options.body_timeout;
      if (std::exchange(heard_, received()) != received() || stream_.is_uploading_) silence_ = {};
      const wire::stopwatch timed(silence_);
      // While the request is going out, its own timeout holds.
      if (stream_.is_uploading_)
        co_await await_change(forever.length());
      else
        co_await await_change(limit.length() - silence_);
      if (stream_.thrown_) std::rethrow_exception(stream_.thrown_);
    }
    bool before_read() override { return stream_.upload_.has_value(); }
    task<> after_read() override { return stream_.end_upload_if_over(); }
    [[nodiscard]] std::string describe() const override {
      return "read the body of " + stream_.describe();
    }

    client_stream& stream_;
    /// What reads have waited since `heard_` bytes had come, cancelled ones too.
    duration silence_{};
    std::uint64_t heard_ = 0;
  };

  struct interim {
    int status;
    http::headers fields;
  };

  static constexpr std::size_t max_interim_responses = 100;

  [[nodiscard]] http::body_reader& raw_body() noexcept override { return input_; }
  void close_body(const std::shared_ptr<const void>& owner) noexcept override {
    input_.waits.close(owner);
    cancel();
  }

  void cancel(std::error_code cause = errc::closed) noexcept {
    try {
      if (upload_) upload_->cancel();
    } catch (const usage_error&) {  // A forked child just lets go.
      return;
    }
    if (!is_open_) return;
    link_->abandon(id_, NGHTTP2_CANCEL);
    on_close(cause);
  }

  // Sending.

  void submit() {
    const std::optional<std::uint64_t> length = asked.length();
    const std::string host = wire::request_host(asked);
    const std::string target = asked.url().target();
    const wire::numeral size(length.value_or(0));
    field_list& list = link_->fields()
                           .add(":method", asked.method())
                           .add(":scheme", asked.url().is_secure() ? "https" : "http");
    list.add(":authority", host).add(":path", target).add_all(asked.headers());
    if (length && (*length > 0 || asked.expects_body())) list.add("content-length", size);
    is_uploading_ = length != 0;
    asked.source() ? output_.set_length(length) : output_.set_whole(asked.body());
    id_ = check(::nghttp2_submit_request(link_->native(), nullptr, list.data(), list.size(),
                                         is_uploading_ ? session::body_provider() : nullptr,
                                         nullptr));
    link_->send_soon();
    link_->attach(id_, *this);
    link_->on_stream_opened();
    is_open_ = true;
  }

  // Nobody may be left to await this, so it keeps its failure.
  static task<> upload(std::shared_ptr<client_stream> self) {
    try {
      if (self->asked.source()) co_await self->copy_source();
      while (!self->output_.is_done()) co_await self->output_.await_progress();
    } catch (const cancelled&) {
      // A body that stops short must not look whole.
      if (!self->output_.is_done()) self->cancel();
    } catch (...) {
      if (!self->output_.failure()) self->thrown_ = std::current_exception();
      self->cancel(self->output_.failure() ? self->output_.failure() : errc::closed);
    }
    if (self->output_.failure() == errc::timed_out) self->cancel(errc::timed_out);
    self->is_uploading_ = false;
    self->changed_.notify();
    self->input_.wake();
  }

  task<> copy_source() {
    while (!output_.is_full()) {
      has_used_source_ = true;
      const wire::upload_piece piece = co_await asked.source()();
      output_.expect(piece.bytes.size());
      if (piece.bytes.empty()) co_return output_.end(piece.trailers);
      for (std::string_view rest = piece.bytes.view(); !rest.empty();) {
        co_await output_.await_room();
        output_.expect(0);
        const std::string_view slice = rest.substr(0, output_.room());
        output_.append(slice);
        rest.remove_prefix(slice.size());
      }
    }
    output_.end({});
  }

  ssize_t read_output(mutable_bytes into, std::uint32_t& flags) override {
    return output_.read(into, flags);
  }

  // The caller may destroy the source as soon as an await has shown that the exchange is over.
  task<> end_upload_if_over() {
    if (!has_head_ || input_.ended() || input_.failure() || input_.waits.is_closed() ||
        !is_uploading_)
      co_await end_upload();
  }

  // Receiving.

  task<> await_final_head() {
    std::optional<time_point> end;
    while (true) {
      for (const interim& each : std::exchange(interims_, {}))
        asked.notify_interim(each.status, each.fields);
      if (has_head_ || !is_open_) break;
      if (!is_uploading_ && !end) end = pool_->options.head_timeout.after(now());
      const result<> changed = co_await as_result(with_deadline(
          end.value_or(time_point::max()), changed_.wait("wait for an HTTP/2 response")));
      if (changed) continue;
      // A connection that has died without a word would take every later request with it.
      link_->retire();
      cancel(changed.error());
    }
  }

  void on_field(std::string_view name, std::string_view value) override {
    const std::size_t limit = pool_->options.max_head;
    if (has_head_) return input_.add_trailer(name, value, limit);
    head.size += name.size() + value.size() + 4;
    if (name == ":status")
      head.status = static_cast<int>(wire::to_count(value).value_or(0));
    else if (head.size <= limit)
      head.headers.add(name, value);
    else
      cancel(http::errc::head_too_large);
  }

  void on_fields_end(bool is_last) override {
    if (has_head_) return;
    changed_.notify();
    if (head.status < 200) {
      head.size = 0;
      interims_.push_back({head.status, std::exchange(head.headers, {})});
      if (++interim_count_ > max_interim_responses) cancel(http::errc::head_too_large);
      return;
    }
    has_head_ = true;
    const bool is_empty = is_last || wire::ends_with_head(asked.method(), head.status);
    input_.stated_length =
        is_empty ? 0 : wire::to_count(head.headers.get("Content-Length").value_or(""));
  }

  void on_data(std::string_view bytes) override { input_.add(bytes); }
  void on_input_end() noexcept override { input_.finish(); }
  void on_silence(std::error_code /*cause*/) noexcept override {}

  void on_close(std::error_code cause) noexcept override {
    is_open_ = false;
    failure_ = cause ? cause : errc::unexpected_end;
    input_.cut(failure_);
    output_.fail(failure_);
    changed_.notify();
    link_->on_stream_closed();
  }

  std::shared_ptr<wire::connection_pool<>> pool_;
  std::shared_ptr<client_connection> link_;
  std::int32_t id_ = 0;
  response_body input_;
  outbound_body output_;
  std::vector<interim> interims_;
  std::size_t interim_count_ = 0;
  lowlevel::notifier changed_;
  std::optional<job<>> upload_;
  /// What the request's source threw.
  std::exception_ptr thrown_;
  std::error_code failure_;
  bool is_open_ = false;
  bool is_uploading_ = false;
  bool has_used_source_ = false;
  bool has_head_ = false;
};

}  // namespace rondo::http2::internal
