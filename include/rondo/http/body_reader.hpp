#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/error.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/io/splice_pipe.hpp>
#include <rondo/sync/finally.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace rondo::http {

inline constexpr std::size_t default_max_body = std::size_t{16} * 1024 * 1024;

/// The body of a message that is coming in, as a readable stream for one task at a time. The
/// connection is read only as fast as this is. A body that is cut short fails with
/// `rondo::errc::unexpected_end`. Cancelling loses no bytes. A read that is under way when its
/// message goes fails with `rondo::errc::closed`.
///
/// A subclass supplies the content: from a connection, or from memory.
class body_reader {
 public:
  /// Gives the next bytes, empty at the end.
  task<buffer> receive() { return guarded(next_bytes()); }

  /// Reads up to `into.size()` bytes; 0 means the end.
  task<std::size_t> read(mutable_bytes into) { return guarded(fill(into)); }

  /// Gives the rest. More than `limit`, by default the `max_body` of the options, fails with
  /// `errc::body_too_large` as soon as it is announced. What a cancelled call had gathered is kept
  /// for the next call of this.
  task<std::string> read_all() { return read_all(max_body_); }
  task<std::string> read_all(std::size_t limit) { return guarded(gather(limit)); }

  /// Gives the rest without waiting, if the head gave its length and all of it has arrived.
  [[nodiscard]] std::optional<buffer> try_read_all() {
    if (!length() || announced() > max_body_ || !can_read_now() ||
        (has_content() ? available() : 0) < announced() || failure_)
      return std::nullopt;
    std::optional<buffer> rest(std::in_place);
    while (has_content()) take_into(*rest);
    return rest;
  }

  [[nodiscard]] std::size_t max_body() const noexcept { return max_body_; }

  /// The size of the whole body, if the head gave it.
  [[nodiscard]] virtual std::optional<std::uint64_t> length() const noexcept = 0;

  /// Whether all of it has been read.
  [[nodiscard]] bool ended() const noexcept { return ended_ && !failure_; }

  /// Complete once the body has `ended`.
  [[nodiscard]] virtual const headers_view trailers() const noexcept { return {}; }

  /// Why a read failed, after which all do.
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }

  /// Throws for what is wrong with this body: a `request_error` if it is a request's, and an
  /// `error` if it is a response's, which is no fault of this server's own client.
  [[noreturn]] void throw_fault(std::error_code cause, const std::string& what) const {
    if (is_request()) throw request_error(cause, what);
    throw error(cause, what);
  }

  [[nodiscard]] virtual bool is_request() const noexcept { return true; }

  /// For `body_writer::splice_from`: moves the content that waits in a plain socket to `pipe`, and
  /// gives its size. 0 means that a read has to go on.
  [[nodiscard]] std::size_t splice_into(lowlevel::splice_pipe& pipe) {
    if (!can_read_now() || has_content() || ended_ || failure_) return 0;
    return splice_content(pipe);
  }

 protected:
  body_reader(std::size_t max_body, bool is_empty) noexcept
      : max_body_(max_body), ended_(is_empty) {}
  body_reader(body_reader&&) = delete;
  ~body_reader() = default;

  /// At most how many bytes of content are at hand; 0 for none. It calls `set_ended` or
  /// `set_failure` when it finds either.
  virtual std::size_t available() = 0;

  /// Consumes up to `most` of those. The view lasts until the next call.
  virtual std::string_view take(std::size_t most) = 0;

  /// Waits until more may be at hand, or calls `set_failure`.
  virtual task<> await_more() = 0;

  /// The content that is known to be still to come.
  [[nodiscard]] virtual std::uint64_t announced() const noexcept = 0;

  /// The operation and its subject, for errors.
  [[nodiscard]] virtual std::string describe() const = 0;

  /// `splice_into`, when no content is at hand.
  virtual std::size_t splice_content(lowlevel::splice_pipe& /*pipe*/) { return 0; }
  /// Whether `read_all` may hold that many bytes.
  virtual bool may_hold(std::size_t /*size*/) noexcept { return true; }

  /// Called as a read is made. If it gives true, `after_read` runs however that read ends.
  virtual bool before_read() { return false; }
  virtual task<> after_read() { co_return; }

  void set_ended() noexcept { ended_ = true; }

  void set_failure(std::error_code code) noexcept {
    if (!failure_) failure_ = code;
  }

  /// Drops what has come, without waiting.
  void discard_buffered() {
    while (has_content()) take(SIZE_MAX);
  }

  wait_scope waits;

 private:
  template <class T>
  task<T> guarded(task<T> reading) {
    if (before_read()) reading = then_after_read(std::move(reading));
    return waits.guard_task(std::move(reading));
  }

  template <class T>
  task<T> then_after_read(task<T> reading) {
    try {
      co_return co_await finally(std::move(reading), after_read());
    } catch (const std::bad_alloc&) {
      // What was read may have gone with the exception, so no later read may succeed.
      set_failure(std::make_error_code(std::errc::not_enough_memory));
      throw;
    }
  }

  // Whether a read may be made with no await around it.
  bool can_read_now() {
    return !waits.is_closed() && !waits.busy() && gathered_.empty() && !before_read();
  }

  bool has_content() { return !failure_ && available() > 0; }

  task<buffer> next_bytes() {
    buffer content;
    while (!has_content() && !ended()) co_await more_or_fail();
    while (has_content()) take_into(content);
    co_return content;
  }

  task<std::size_t> fill(mutable_bytes into) {
    std::size_t count = 0;
    while (!into.empty() && !has_content() && !ended()) co_await more_or_fail();
    while (has_content() && count < into.size())
      count += take(into.size() - count).copy(into.data() + count, into.size() - count);
    co_return count;
  }

  task<std::string> gather(std::size_t limit) {
    while (true) {
      const bool ready = has_content();
      if (gathered_.size() + announced() > limit) fail(errc::body_too_large);
      if (ready)
        gather_buffered();
      else if (ended())
        break;
      else
        co_await more_or_fail();
    }
    if (gathered_.size() > limit) fail(errc::body_too_large);
    co_return std::exchange(gathered_, {});
  }

  void gather_buffered() {
    // A few large steps leave fewer holes in the heap than doubling, and pages that are not yet
    // written cost nothing.
    const std::size_t needed = gathered_.size() + available();
    if (length() && needed > gathered_.capacity())
      gathered_.reserve(std::min<std::uint64_t>(gathered_.size() + announced(), 8 * needed));
    take_into(gathered_);
    if (may_hold(gathered_.size())) return;
    std::string().swap(gathered_);
    fail(errc::out_of_budget);
  }

  void take_into(auto& sink) {
    try {
      sink.append(take(SIZE_MAX));
    } catch (const std::bad_alloc&) {
      fail(std::make_error_code(std::errc::not_enough_memory));
    }
  }

  task<> more_or_fail() {
    if (failure_) fail(failure_);
    return await_more();
  }

  [[noreturn]] void fail(std::error_code code) {
    set_failure(code);
    throw_fault(failure_, describe());
  }

  std::size_t max_body_;
  std::error_code failure_;
  std::string gathered_;
  bool ended_;
};

/// A body that is all in memory.
class memory_body final : public body_reader {
 public:
  explicit memory_body(std::string content, std::size_t max_body = default_max_body) noexcept
      : body_reader(max_body, content.empty()), content_(std::move(content)) {}

  [[nodiscard]] std::optional<std::uint64_t> length() const noexcept override {
    return content_.size();
  }

 private:
  std::size_t available() override { return rest_.size(); }

  std::string_view take(std::size_t most) override {
    const std::string_view taken = rest_.substr(0, most);
    rest_.remove_prefix(taken.size());
    if (rest_.empty()) set_ended();
    return taken;
  }

  task<> await_more() override { co_return; }
  [[nodiscard]] std::uint64_t announced() const noexcept override { return rest_.size(); }
  [[nodiscard]] std::string describe() const override { return "read a body"; }

  std::string content_;
  std::string_view rest_ = content_;
};

}  // namespace rondo::http
