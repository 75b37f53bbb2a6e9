#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/stream.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo {

/// Reads a stream in lines and records. Input stays in the reader until a call succeeds, so a
/// failure or a cancellation loses none. One task may use it at a time, and it borrows the stream.
template <readable_stream Stream>
class reader {
 public:
  static constexpr std::size_t default_limit = std::size_t{64} * 1024;

  /// No call gives, or waits for, more than `limit` bytes; it fails with `errc::limit_exceeded`.
  explicit reader(Stream& source, std::size_t limit = default_limit) noexcept
      : source_(&source), limit_(limit) {}

  /// The next line without its `\n` or `\r\n`, or nothing at the end. The last line need not have
  /// a line end.
  task<std::optional<std::string>> read_line() { return read_record("\n", true); }

  /// What comes before the next `delimiter`, which is consumed too, or nothing at the end.
  /// If the stream ends part-way, it fails with `errc::unexpected_end`.
  task<std::optional<std::string>> read_until(std::string_view delimiter) {
    if (delimiter.empty()) throw usage_error("rondo: read_until needs a delimiter");
    return read_record(std::string(delimiter), false);
  }
  task<std::optional<std::string>> read_until(char delimiter) {
    return read_until(std::string_view(&delimiter, 1));
  }

  /// Exactly `count` bytes. If the stream ends first, it fails with `errc::unexpected_end`.
  task<std::string> read_exact(std::size_t count) {
    const std::string_view bytes = co_await gather(count, "read_exact");
    if (bytes.size() < count) throw error(errc::unexpected_end, describe("read_exact", count));
    co_return take(count, count);
  }

  /// The same, filling `into`.
  task<> read_exact(mutable_bytes into) {
    const std::string_view bytes = co_await gather(into.size(), "read_exact");
    if (bytes.size() < into.size())
      throw error(errc::unexpected_end, describe("read_exact", into.size()));
    consume(bytes.copy(into.data(), into.size()));
  }

  /// The next `count` bytes, or fewer at the end, without consuming them. The view lasts until the
  /// reader is next used.
  task<std::string_view> peek(std::size_t count = 1) { return gather(count, "peek"); }

  /// As on a stream, starting with what is buffered.
  task<std::size_t> read(mutable_bytes into) {
    std::size_t count = buffered().copy(into.data(), into.size());
    consume(count);
    if (count == 0) count = co_await whole_source().read(into);
    co_return count;
  }
  task<buffer> receive() {
    buffer next = std::move(held_);
    if (!next) next = co_await rondo::receive(whole_source());
    co_return next;
  }

  /// For parsers: what has been read and not consumed.
  [[nodiscard]] std::string_view buffered() const noexcept { return held_.view(); }
  void consume(std::size_t count) noexcept { held_.consume(count); }

  /// Adds to what is buffered; false at the end. Fails if the limit is already buffered.
  task<bool> fill() {
    if (held_.size() >= limit_) throw error(errc::limit_exceeded, describe("fill past", limit_));
    const bool added = add(co_await next_bytes());
    co_return added;
  }

  [[nodiscard]] Stream& source() const noexcept { return *source_; }

 private:
  static std::string describe(const char* what, std::size_t count) {
    return std::string(what) + ' ' + std::to_string(count) + " bytes";
  }

  [[nodiscard]] Stream& whole_source() const {
    if (has_gap_) detail::throw_errno(ENOMEM, "read on after input was dropped");
    return *source_;
  }

  auto next_bytes() {
    // While it waits, an idle reader holds no memory.
    if (held_.empty()) held_ = {};
    return rondo::receive(whole_source());
  }

  bool add(buffer received) {
    if (!received) return false;
    has_gap_ = true;
    held_.append(std::move(received));
    has_gap_ = false;
    return true;
  }

  std::string take(std::size_t count, std::size_t consumed) {
    std::string taken(buffered().substr(0, count));
    consume(consumed);
    return taken;
  }

  task<std::string_view> gather(std::size_t count, const char* what) {
    if (count > limit_)
      throw error(errc::limit_exceeded,
                  describe(what, count) + describe(" with a limit of", limit_));
    for (bool more = true; more && held_.size() < count;) more = add(co_await next_bytes());
    co_return buffered().substr(0, count);
  }

  // The length of a record that ends at `end`, which must be within the limit.
  std::size_t measure(std::size_t end, bool is_line) const {
    if (is_line && buffered().substr(0, end).ends_with('\r')) --end;
    if (end > limit_)
      throw error(errc::limit_exceeded,
                  describe(is_line ? "read a line of over" : "read a record of over", limit_));
    return end;
  }

  task<std::optional<std::string>> read_record(std::string delimiter, bool is_line) {
    std::size_t searched = 0;
    for (bool more = true; more; more = add(co_await next_bytes())) {
      const std::size_t end = buffered().find(delimiter, searched);
      if (end != std::string_view::npos)
        co_return take(measure(end, is_line), end + delimiter.size());
      searched = held_.size() - std::min(held_.size(), delimiter.size() - 1);
      measure(searched, is_line);
    }
    if (held_.empty()) co_return std::nullopt;
    if (!is_line) throw error(errc::unexpected_end, describe("read_until after", held_.size()));
    co_return take(measure(held_.size(), true), held_.size());
  }

  Stream* source_;
  std::size_t limit_;
  buffer held_;
  /// There was no memory to keep what the source gave.
  bool has_gap_ = false;
};

}  // namespace rondo
