#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/client_request.hpp>
#include <rondo/http/framing.hpp>
#include <rondo/http/outbox.hpp>
#include <rondo/http/target.hpp>
#include <string>
#include <string_view>

namespace rondo::http::internal {

/// Puts one request into an outbox. All its progress is in its members, so `resume` can be
/// cancelled whenever part of the response comes, and called again. The source is read by a job,
/// which that leaves running.
class upload {
 public:
  upload(const client_request& asked, outbox& output)
      : asked_(asked),
        output_(output),
        length_(declared_length(asked.headers())),
        rest_(asked.body_.view()),
        drained_(!asked.source_) {
    if (drained_) {
      count(rest_.size());
      check_end();
      length_ = rest_.size();
    }
    write_head();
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
    return queued() && output_.flushed() && !output_.failure();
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
          if (!reading_) reading_ = spawn(read_source, asked_.source_);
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

  void write_head() {
    const std::string& method = asked_.method();
    const url& to = asked_.url();
    const auto hosts = asked_.headers().get_all("Host");
    const std::string host = hosts.empty() ? to.authority() : std::string(hosts.front());
    if (hosts.size() > 1 || !parse_authority(host))
      throw error(errc::bad_host, "send " + quote(host));
    headers fields = asked_.headers();
    fields.erase("Host").erase("Content-Length").erase("Transfer-Encoding");
    if (!length_)
      fields.add("Transfer-Encoding", "chunked");
    else if (*length_ > 0 || method == "POST" || method == "PUT" || method == "PATCH")
      fields.add("Content-Length", numeral(*length_));
    output_.append(method, " ", to.target(), " HTTP/1.1\r\nHost: ", host, crlf, fields.text(),
                   crlf);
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
    count(piece_.size());
    rest_ = piece_.view();
    if (!rest_.empty()) return;
    check_end();
    if (!length_) output_.append_last_chunk(piece.trailers);
    drained_ = true;
  }

  void add_slice() {
    const std::string_view slice = rest_.substr(0, output_.room());
    if (!slice.empty()) output_.append_content(slice, !length_);
    rest_.remove_prefix(slice.size());
    // The response may be here before the source has been asked for its end.
    if (length_ && counted_ == *length_ && rest_.empty()) drained_ = true;
  }

  void count(std::uint64_t more) {
    counted_ += more;
    if (length_ && counted_ > *length_) throw length_mismatch("request", "more", *length_);
  }

  void check_end() const {
    if (length_ && counted_ < *length_) throw length_mismatch("request", "less", *length_);
  }

  const client_request& asked_;
  outbox& output_;
  /// Empty if the body is chunked.
  std::optional<std::uint64_t> length_;
  std::uint64_t counted_ = 0;
  buffer piece_;
  /// What is at hand and not yet in the outbox.
  std::string_view rest_;
  std::optional<job<upload_piece>> reading_;
  std::exception_ptr thrown_;
  bool drained_;
  bool stopped_ = false;
};

}  // namespace rondo::http::internal
