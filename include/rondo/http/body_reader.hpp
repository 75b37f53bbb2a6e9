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
#include <rondo/http/body_decoder.hpp>
#include <rondo/http/inbox.hpp>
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

  /// The size of the whole body, if the head gave it.
  [[nodiscard]] std::optional<std::uint64_t> length() const noexcept {
    if (framing_.by != framing::kind::sized) return std::nullopt;
    return framing_.length;
  }

  /// Whether all of it has been read.
  [[nodiscard]] bool ended() const noexcept { return decoder_.done() && !failure_; }
  /// Complete once the body has `ended`.
  [[nodiscard]] const headers_view trailers() const noexcept { return decoder_.trailers(); }
  /// Why a read failed, after which all do.
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }

 protected:
  body_reader(internal::inbox& input, framing body, std::size_t max_trailers,
              std::size_t max_body) noexcept
      : input_(input), decoder_(body, max_trailers), framing_(body), max_body_(max_body) {}
  body_reader(body_reader&&) = delete;
  ~body_reader() = default;

  /// Fills the inbox. False if that took too long.
  virtual task<bool> await_input() = 0;
  /// The operation and its subject, for errors.
  [[nodiscard]] virtual std::string describe() const = 0;
  /// The inbox is not touched after this.
  virtual void on_ended() {}

  /// Whether `read_all` may hold that many bytes.
  virtual bool may_hold(std::size_t /*size*/) noexcept { return true; }

  /// Called as a read is made. If it gives true, `after_read` runs however that read ends.
  virtual bool before_read() { return false; }
  virtual task<> after_read() { co_return; }

  task<buffer> next_bytes() {
    buffer content;
    if (!has_content()) co_await await_content();
    while (has_content()) decode_into(content);
    co_return content;
  }

  [[nodiscard]] bool was_irregular() const noexcept { return decoder_.was_irregular(); }

  /// Drops what has come, without waiting.
  void discard_buffered() {
    while (has_content()) decode(SIZE_MAX);
  }

  [[nodiscard]] std::uint64_t announced() const noexcept { return decoder_.announced(); }
  [[nodiscard]] std::uint64_t decoded() const noexcept { return decoded_; }

  wait_scope waits;

 private:
  template <class T>
  task<T> guarded(task<T> reading) {
    if (before_read()) reading = then_after_read(std::move(reading));
    return waits.guard_task(std::move(reading));
  }

  template <class T>
  task<T> then_after_read(task<T> reading) {
    co_return co_await finally(std::move(reading), after_read());
  }

  task<std::size_t> fill(mutable_bytes into) {
    std::size_t count = 0;
    if (!into.empty() && !has_content()) co_await await_content();
    while (has_content() && count < into.size())
      count += decode(into.size() - count).copy(into.data() + count, into.size() - count);
    co_return count;
  }

  task<std::string> gather(std::size_t limit) {
    while (true) {
      const bool ready = has_content();
      if (gathered_.size() + decoder_.announced() > limit) fail(errc::body_too_large);
      if (ready)
        gather_buffered();
      else if (ended())
        break;
      else
        co_await await_progress();
    }
    if (gathered_.size() > limit) fail(errc::body_too_large);
    co_return std::exchange(gathered_, {});
  }

  void gather_buffered() {
    // A few large steps leave fewer holes in the heap than doubling, and pages that are not yet
    // written cost nothing.
    const std::size_t needed = gathered_.size() + input_.view().size();
    if (length() && needed > gathered_.capacity())
      gathered_.reserve(std::min<std::uint64_t>(gathered_.size() + announced(), 8 * needed));
    decode_into(gathered_);
    if (may_hold(gathered_.size())) return;
    std::string().swap(gathered_);
    fail(errc::out_of_budget);
  }

  // The view lasts until the next call.
  std::string_view decode(std::size_t most) {
    std::string_view rest = input_.view();
    const std::string_view content = decoder_.decode(rest, most);
    input_.consume(input_.view().size() - rest.size());
    decoded_ += content.size();
    failure_ = decoder_.error();
    return content;
  }

  void decode_into(auto& sink) {
    try {
      sink.append(decode(SIZE_MAX));
    } catch (const std::bad_alloc&) {
      fail(std::make_error_code(std::errc::not_enough_memory));
    }
  }

  bool has_content() {
    if (failure_ || announced_end_) return false;
    decode(0);
    if (!failure_ && input_.empty() && input_.ended() && !input_.failure()) decoder_.end_input();
    if (!ended()) return !failure_ && !input_.empty();
    announced_end_ = true;
    on_ended();
    return false;
  }

  task<> await_content() {
    while (!has_content() && !ended()) co_await await_progress();
  }

  task<> await_progress() {
    if (failure_) fail(failure_);
    if (input_.ended()) fail(input_.failure() ? input_.failure() : rondo::errc::unexpected_end);
    const bool in_time = co_await await_input();
    if (!in_time) fail(rondo::errc::timed_out);
  }

  [[noreturn]] void fail(std::error_code code) {
    if (!failure_) failure_ = code;
    throw error(failure_, describe());
  }

  internal::inbox& input_;
  body_decoder decoder_;
  framing framing_;
  std::size_t max_body_;
  std::uint64_t decoded_ = 0;
  std::error_code failure_;
  std::string gathered_;
  bool announced_end_ = false;
};

}  // namespace rondo::http
