#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/guarded_state.hpp>
#include <rondo/io/read_buffer.hpp>
#include <rondo/io/stream.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo {

namespace detail {

struct line_end {
  constexpr operator std::string_view() const noexcept { return "\n"; }
};

/// A reader's buffer and its coroutines. Each of those takes a share of it, so that the reader can
/// be destroyed while a task awaits it.
template <readable_stream Stream>
class reader_state final : public ref_counted {
 public:
  using share = ref_ptr<reader_state>;

  reader_state(Stream& from, std::size_t limit) noexcept : held(from), limit_(limit) {}

  task<std::string> read_exact(share /*self*/, std::size_t count) {
    co_await gather_exactly(count);
    co_return take(count, count);
  }

  task<> read_exact(share /*self*/, mutable_bytes into) {
    co_await gather_exactly(into.size());
    require_usable();
    held.consume(held.view().copy(into.data(), into.size()));
  }

  task<std::string_view> peek(share /*self*/, std::size_t count) {
    co_await gather(count, "peek");
    require_usable();
    co_return held.view().substr(0, count);
  }

  task<std::size_t> read(share /*self*/, mutable_bytes into) {
    require_usable();
    std::size_t count = held.view().copy(into.data(), into.size());
    held.consume(count);
    if (count == 0) count = co_await waits.guard(held.intact_source().read(into));
    co_return count;
  }

  task<buffer> receive(share /*self*/) {
    buffer next = held.take();
    if (!next) next = co_await next_bytes();
    co_return next;
  }

  task<bool> fill(share /*self*/) {
    if (held.size() >= limit_) throw error(errc::limit_exceeded, describe("fill past", limit_));
    const bool added = held.add(co_await next_bytes());
    co_return added;
  }

  /// `Delimiter` is a `std::string`, or for a line `line_end`.
  template <std::convertible_to<std::string_view> Delimiter>
  task<std::optional<std::string>> read_record(share /*self*/, Delimiter wanted) {
    constexpr bool is_line = std::same_as<Delimiter, line_end>;
    const std::string_view delimiter = wanted;
    std::size_t searched = 0;
    for (bool more = true; more; more = held.add(co_await next_bytes())) {
      const std::size_t end =
          is_line ? held.view().find('\n', searched) : find(delimiter, searched);
      if (end != std::string_view::npos)
        co_return record{*this, measure(end, is_line), end + delimiter.size()};
      searched = held.size() - std::min(held.size(), delimiter.size() - 1);
      measure(searched, is_line);
    }
    if (held.empty()) co_return std::nullopt;
    if (!is_line) throw error(errc::unexpected_end, describe("read_until after", held.size()));
    co_return take(measure(held.size(), true), held.size());
  }

  lowlevel::read_buffer<Stream> held;
  wait_scope waits;

 private:
  // Converts to the string, which is then made in the task's result and not moved there.
  struct record {
    operator std::string() const { return owner.take(count, consumed); }
    reader_state& owner;
    std::size_t count;
    std::size_t consumed;
  };

  static std::string describe(const char* what, std::size_t count) {
    return std::string(what) + ' ' + std::to_string(count) + " bytes";
  }

  // Unlike `string_view::find`, this stays fast on input that is full of the delimiter's first
  // byte.
  [[nodiscard]] std::size_t find(std::string_view delimiter, std::size_t start) const noexcept {
    const std::string_view all = held.view();
    const void* const found = all.empty() ? nullptr
                                          : ::memmem(all.data() + start, all.size() - start,
                                                     delimiter.data(), delimiter.size());
    return found != nullptr ? static_cast<std::size_t>(static_cast<const char*>(found) - all.data())
                            : std::string_view::npos;
  }

  void require_usable() const {
    if (waits.is_closed()) throw error(errc::closed, "use a reader that was destroyed");
  }

  auto next_bytes() {
    require_usable();
    // While it waits, an idle reader holds no memory.
    held.trim();
    return waits.guard(held.receive());
  }

  std::string take(std::size_t count, std::size_t consumed) {
    require_usable();
    std::string taken(held.view().substr(0, count));
    held.consume(consumed);
    return taken;
  }

  task<> gather(std::size_t count, const char* what, bool exactly = false) {
    if (count > limit_)
      throw error(errc::limit_exceeded,
                  describe(what, count) + describe(" with a limit of", limit_));
    for (bool more = true; more && held.size() < count;) more = held.add(co_await next_bytes());
    if (exactly && held.size() < count) throw error(errc::unexpected_end, describe(what, count));
  }

  task<> gather_exactly(std::size_t count) { return gather(count, "read_exact", true); }

  // The length of a record that ends at `end`, which must be within the limit.
  std::size_t measure(std::size_t end, bool is_line) const {
    if (is_line && end > 0 && held.view()[end - 1] == '\r') --end;
    if (end > limit_) throw_too_long(is_line);
    return end;
  }

  [[noreturn, gnu::cold]] void throw_too_long(bool is_line) const {
    throw error(errc::limit_exceeded,
                describe(is_line ? "read a line of over" : "read a record of over", limit_));
  }

  std::size_t limit_;
};

}  // namespace detail

/// Reads a stream in lines and records. Input stays in the reader until a call succeeds, so a
/// failure or a cancellation loses none. One task may use it at a time, and it borrows the stream.
/// Destroying it ends its waiter with `errc::closed`.
template <readable_stream Stream>
class reader {
 public:
  static constexpr std::size_t default_limit = std::size_t{64} * 1024;

  /// No call gives, or waits for, more than `limit` bytes; it fails with `errc::limit_exceeded`.
  explicit reader(Stream& source, std::size_t limit = default_limit)
      : state_(detail::make_ref<detail::reader_state<Stream>>(source, limit)) {}

  /// The next line without its `\n` or `\r\n`, or nothing at the end. The last line need not have
  /// a line end.
  task<std::optional<std::string>> read_line() {
    return state_->read_record(state_.share(), detail::line_end{});
  }

  /// What comes before the next `delimiter`, which is consumed too, or nothing at the end.
  /// If the stream ends part-way, it fails with `errc::unexpected_end`.
  task<std::optional<std::string>> read_until(std::string_view delimiter) {
    if (delimiter.empty()) throw usage_error("rondo: read_until needs a delimiter");
    return state_->read_record(state_.share(), std::string(delimiter));
  }

  task<std::optional<std::string>> read_until(char delimiter) {
    return read_until(std::string_view(&delimiter, 1));
  }

  /// Exactly `count` bytes. If the stream ends first, it fails with `errc::unexpected_end`.
  task<std::string> read_exact(std::size_t count) {
    return state_->read_exact(state_.share(), count);
  }

  /// The same, filling `into`.
  task<> read_exact(mutable_bytes into) { return state_->read_exact(state_.share(), into); }

  /// The next `count` bytes, or fewer at the end, without consuming them. The view lasts until the
  /// reader is next used.
  task<std::string_view> peek(std::size_t count = 1) { return state_->peek(state_.share(), count); }

  /// As on a stream, starting with what is buffered.
  task<std::size_t> read(mutable_bytes into) { return state_->read(state_.share(), into); }
  task<buffer> receive() { return state_->receive(state_.share()); }

  /// For parsers: what has been read and not consumed.
  [[nodiscard]] std::string_view buffered() const { return state_->held.view(); }
  void consume(std::size_t count) { state_->held.consume(count); }

  /// Adds to what is buffered; false at the end. Fails if the limit is already buffered.
  task<bool> fill() { return state_->fill(state_.share()); }

  [[nodiscard]] Stream& source() const { return state_->held.source(); }

 private:
  detail::guarded_state<detail::reader_state<Stream>> state_;
};

}  // namespace rondo
