#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <limits>
#include <memory>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/core/task.hpp>
#include <rondo/sync/condition.hpp>
#include <rondo/sync/mutex.hpp>
#include <utility>

namespace rondo {

struct memory_stream_options {
  /// How many unread bytes each direction holds before a write has to wait.
  std::size_t capacity = buffer::receive_size;
  /// The most that one read gives. Make it small to see that nothing depends on how input is split.
  std::size_t max_read = std::numeric_limits<std::size_t>::max();
};
static_assert(detail::option_struct<memory_stream_options>);

/// One end of a connection within a loop, for tests. It keeps a socket's rules for order,
/// backpressure, cancellation and closing, but needs no descriptor and keeps nothing alive.
class memory_stream {
 public:
  [[nodiscard]] static std::pair<memory_stream, memory_stream> pair(
      memory_stream_options options = {}) {
    if (options.capacity == 0 || options.max_read == 0)
      throw usage_error("rondo: a memory stream's capacity and max_read must be at least 1");
    const auto there = std::make_shared<lane>(options);
    const auto back = std::make_shared<lane>(options);
    return {memory_stream(back, there), memory_stream(there, back)};
  }

  memory_stream(memory_stream&&) noexcept = default;
  memory_stream& operator=(memory_stream other) noexcept {
    std::swap(in_, other.in_);
    std::swap(out_, other.out_);
    return *this;
  }
  ~memory_stream() { close(); }

  task<std::size_t> read(mutable_bytes into) { return read_from(present(in_), into); }
  task<> write(const_bytes bytes) { return write_to(present(out_), bytes); }
  task<> shutdown() { return end(present(out_)); }

  /// Writes what fits right now and gives the count, as on a socket.
  [[nodiscard]] std::size_t try_write(const_bytes bytes) {
    lane& to = *present(out_);
    if (to.writers.is_locked() || to.torn || to.ended || to.reader_gone) return 0;
    return to.put(bytes);
  }

  /// Whether a read would finish at once.
  [[nodiscard]] bool has_input() const {
    return !present(in_)->bytes.empty() || in_->ended || in_->reader_gone;
  }

  /// The peer reads what was written and then the end, and its writes fail.
  void close() noexcept {
    if (!in_) return;
    in_->reader_gone = out_->writer_gone = out_->ended = true;
    in_->changed.notify_all();
    out_->changed.notify_all();
  }

 private:
  struct lane {
    explicit lane(const memory_stream_options& given) : limits(given) {}

    std::size_t put(const_bytes more) {
      const std::string_view part = more.view().substr(0, limits.capacity - bytes.size());
      bytes.append(part);
      if (!part.empty()) changed.notify_all();
      return part.size();
    }

    memory_stream_options limits;
    buffer bytes;
    mutex writers;
    condition changed;
    bool ended = false;
    bool torn = false;
    bool reader_gone = false;
    bool writer_gone = false;
  };
  using shared_lane = std::shared_ptr<lane>;

  memory_stream(shared_lane in, shared_lane out) noexcept
      : in_(std::move(in)), out_(std::move(out)) {}

  static shared_lane present(const shared_lane& either_way) {
    if (!either_way) detail::throw_empty_handle();
    return either_way;
  }

  static task<std::size_t> read_from(shared_lane from, mutable_bytes into) {
    while (!from->reader_gone && from->bytes.empty() && !from->ended && !into.empty())
      co_await from->changed.wait();
    if (from->reader_gone) throw error(errc::closed, "read a memory stream");
    const std::size_t count =
        from->bytes.view().copy(into.data(), std::min(into.size(), from->limits.max_read));
    from->bytes.consume(count);
    from->changed.notify_all();
    co_return count;
  }

  static task<> write_to(shared_lane to, const_bytes rest) {
    constexpr const char* what = "write a memory stream";
    const permit turn = co_await to->writers.lock();
    if (to->torn) throw error(errc::torn_write, what);
    while (true) {
      if (to->writer_gone) throw error(errc::closed, what);
      if (to->reader_gone || to->ended) detail::throw_errno(EPIPE, what);
      const std::size_t count = to->put(rest);
      rest.remove_prefix(count);
      to->torn = !rest.empty() && (to->torn || count > 0);
      if (rest.empty()) break;
      co_await to->changed.wait();
    }
  }

  static task<> end(shared_lane to) {
    const permit turn = co_await to->writers.lock();
    to->ended = true;
    to->changed.notify_all();
  }

  shared_lane in_;
  shared_lane out_;
};

}  // namespace rondo
