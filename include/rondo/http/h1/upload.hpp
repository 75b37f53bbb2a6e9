#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/client/proxy_stream.hpp>
#include <rondo/http/client/request.hpp>
#include <rondo/http/h1/body_encoder.hpp>
#include <rondo/http/h1/client_connection.hpp>
#include <rondo/http/h1/framing.hpp>
#include <rondo/http/target.hpp>
#include <string>
#include <string_view>

namespace rondo::http::internal {

/// Puts one request into a connection's output. All its progress is in its members, so `resume` can
/// be cancelled whenever part of the response comes, and called again. The source is read by a job,
/// which that leaves running.
template <class = void>
class upload {
 public:
  upload(const client_request& asked, client_connection& connection)
      : asked_(asked),
        output_(connection.output()),
        framing_(framing_of(asked)),
        encoder_(output_, framing_, "request"),
        rest_(asked.body()),
        drained_(!asked.source()) {
    write_head(connection.stream().target<proxy_stream>());
    add_slice();
  }

  upload(upload&&) = delete;

  ~upload() {
    try {
      if (reading_) reading_->cancel();
    } catch (const usage_error&) {  // NOLINT(bugprone-empty-catch): a forked child just lets go.
    }
  }

  /// Whether all of the request has been written.
  [[nodiscard]] bool complete() const noexcept {
    return queued() && output_.empty() && !output_.failure();
  }
  /// Whether there is nothing more to try.
  [[nodiscard]] bool over() const noexcept { return complete() || stopped_ || output_.failure(); }
  void stop() noexcept { stopped_ = true; }

  /// Whether the source may yet be read.
  [[nodiscard]] bool uses_source() const noexcept { return reading_ || !(drained_ || stopped_); }

  /// Stops, and waits until the source is no longer in use.
  task<> give_up() {
    stop();
    if (!reading_) co_return;
    reading_->cancel();
    static_cast<void>(co_await as_result(*reading_));
    reading_.reset();
  }

  /// Ends when it is `over`, and leaves what went wrong to `rethrow`.
  task<> resume() {
    try {
      while (!queued() && !output_.failure()) {
        co_await output_.await_room();
        if (rest_.empty()) {
          if (!reading_) reading_ = spawn(read_source, asked_.source());
          accept(co_await *reading_);
        }
        add_slice();
      }
      co_await output_.await_flushed();
    } catch (const cancelled&) {
      throw;
    } catch (...) {
      thrown_ = std::current_exception();
      stop();
    }
  }

  /// Throws what the body's source did, if anything.
  void rethrow() const {
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  [[nodiscard]] bool queued() const noexcept { return drained_ && rest_.empty(); }

  static framing framing_of(const client_request& asked) {
    const std::optional<std::uint64_t> length = asked.length();
    return length ? framing{framing::kind::sized, *length} : framing{framing::kind::chunked};
  }

  // `proxy` is null if the connection is to the origin itself.
  void write_head(const proxy_stream* proxy) {
    const std::string& method = asked_.method();
    const url& to = asked_.url();
    const std::string host = request_host(asked_);
    headers fields = asked_.headers();
    fields.erase("Host").erase("Content-Length").erase("Transfer-Encoding");
    if (framing_.by == framing::kind::chunked)
      fields.add("Transfer-Encoding", "chunked");
    else if (framing_.length > 0 || asked_.expects_body())
      fields.add("Content-Length", numeral(framing_.length));
    if (proxy != nullptr && !proxy->authorization().empty())
      fields.set("Proxy-Authorization", proxy->authorization());
    std::string target = proxy != nullptr ? to.to_string() : to.target();
    if (method == "CONNECT") target = host_and_port(to.host(), to.port());
    output_.append(method, " ", target, " HTTP/1.1\r\nHost: ", host, crlf, fields.text(), crlf);
  }

  // Nobody may be left to await this, so it throws nothing but a cancellation.
  static task<upload_piece> read_source(std::function<task<upload_piece>()> source) {
    upload_piece piece;
    try {
      piece = co_await source();
    } catch (const cancelled&) {
      throw;
    } catch (...) {
      piece.failure = std::current_exception();
    }
    co_return piece;
  }

  void accept(upload_piece piece) {
    reading_.reset();
    if (piece.failure) std::rethrow_exception(piece.failure);
    piece_ = std::move(piece.bytes);
    encoder_.require_room(piece_.size());
    rest_ = piece_.view();
    if (!rest_.empty()) return;
    encoder_.end(piece.trailers);
    drained_ = true;
  }

  void add_slice() {
    const std::string_view slice = rest_.substr(0, output_.room());
    encoder_.append(slice);
    rest_.remove_prefix(slice.size());
    // The response may be here before the source has been asked for its end.
    if (encoder_.is_complete()) drained_ = true;
    if (queued())
      output_.flush_now();
    else
      output_.flush_soon();
  }

  const client_request& asked_;
  lowlevel::write_queue<any_stream>& output_;
  framing framing_;
  body_encoder encoder_;
  buffer piece_;
  /// What is at hand and not yet queued.
  std::string_view rest_;
  std::optional<job<upload_piece>> reading_;
  std::exception_ptr thrown_;
  bool drained_;
  bool stopped_ = false;
};

}  // namespace rondo::http::internal
