#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <rondo/http/body_reader.hpp>
#include <rondo/http2/session.hpp>
#include <rondo/time/timeout.hpp>
#include <string_view>

namespace rondo::http2::internal {

/// The body that comes in on a stream. The stream's window opens only as this is read.
class inbound_body : public http::body_reader {
 public:
  using body_reader::waits;

  [[nodiscard]] std::optional<std::uint64_t> length() const noexcept final { return stated_length; }
  [[nodiscard]] const http::headers_view trailers() const noexcept final { return trailers_; }

  /// The bytes of content that have come, and those that it holds: unread ones and the trailers.
  [[nodiscard]] std::uint64_t received() const noexcept { return received_; }
  [[nodiscard]] std::size_t buffered() const noexcept {
    return bytes_.size() + trailers_.text().size();
  }
  /// Whether no more will come.
  [[nodiscard]] bool is_over() const noexcept { return has_all_ || cut_; }

  void add(std::string_view bytes) {
    received_ += bytes.size();
    if (!cut_) bytes_.append(bytes);
    changed_.notify();
  }

  /// Past `limit` for all of them, the body fails.
  void add_trailer(std::string_view name, std::string_view value, std::size_t limit) {
    if (trailers_.text().size() + name.size() + value.size() > limit)
      cut(http::errc::head_too_large);
    if (!cut_) trailers_.add(name, value);
  }

  void finish() noexcept {
    if (cut_) return;
    has_all_ = true;
    if (bytes_.empty()) set_ended();
    changed_.notify();
  }

  /// Reads fail with `cause` once they have given what came before.
  void cut(std::error_code cause) noexcept {
    if (!is_over()) cut_ = cause;
    changed_.notify();
  }

  /// Reads fail with `cause` at once.
  void drop(std::error_code cause) noexcept {
    if (!has_all_) trailers_ = {};
    cut_ = cause;
    has_all_ = false;
    bytes_ = {};
    changed_.notify();
  }

  /// Has a read that waits take a new look at its deadline.
  void wake() noexcept { changed_.notify(); }

  std::optional<std::uint64_t> stated_length;

 protected:
  /// It borrows `id`.
  inbound_body(session& owner, const std::int32_t& id, std::size_t max_body) noexcept
      : body_reader(max_body, false), session_(owner), id_(id) {}
  ~inbound_body() = default;

  /// For `await_more`.
  task<> await_change(duration patience) {
    result<> changed = result<>::failure(errc::timed_out);
    if (patience > duration::zero())
      changed =
          co_await as_result(with_timeout(patience, changed_.wait("wait for an HTTP/2 body")));
    set_failure(changed.error());
  }

 private:
  std::size_t available() final {
    if (!bytes_.empty()) return bytes_.size();
    // A stream that is idle holds no buffer.
    bytes_ = {};
    has_all_ ? set_ended() : set_failure(cut_);
    return 0;
  }

  std::string_view take(std::size_t most) final {
    const std::string_view taken = bytes_.view().substr(0, most);
    if (!is_over()) {
      check(::nghttp2_session_consume_stream(session_.native(), id_, taken.size()));
      session_.send_soon();
    }
    bytes_.consume(taken.size());
    if (bytes_.empty() && has_all_) set_ended();
    return taken;
  }

  [[nodiscard]] std::uint64_t announced() const noexcept final {
    return bytes_.size() + std::max(stated_length.value_or(0), received_) - received_;
  }

  session& session_;
  const std::int32_t& id_;
  buffer bytes_;
  http::headers trailers_;
  lowlevel::notifier changed_;
  std::error_code cut_;
  std::uint64_t received_ = 0;
  bool has_all_ = false;
};

}  // namespace rondo::http2::internal
