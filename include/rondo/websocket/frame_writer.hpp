#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/core/task.hpp>
#include <rondo/core/yield.hpp>
#include <rondo/http/memory_budget.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/time/now.hpp>
#include <rondo/websocket/frame.hpp>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo::websocket::internal {

/// When queued frames go out: as soon as the running task suspends, or after this turn's I/O, when
/// all that others publish in that turn has been queued too.
enum class flush_time : std::uint8_t { next_tick, after_io };

/// The frames that one connection has yet to send. It exists only while there are any. Unlike a
/// `write_queue` it shares its frames with other connections, and copies only small ones, to join
/// them into one write.
///
/// It waits for one thing at a time: its turn to flush, or the stream. Its owner is the waiter for
/// both, and then calls `flush`. Destroy it only once that gives something other than `waiting`.
class frame_writer : public lowlevel::pooled {
 public:
  enum class progress : std::uint8_t { done, waiting, failed };

  frame_writer(any_stream& stream, http::memory_budget* budget) : stream_(stream), budget_(budget) {
    frames_.reserve(4);
  }
  frame_writer(frame_writer&&) = delete;

  ~frame_writer() = default;

  void schedule(lowlevel::waiter& owner, flush_time when) noexcept {
    if (when == flush_time::after_io)
      static_cast<void>(check_phase_.emplace(immediate()).begin(owner, false));
    else
      static_cast<void>(tick_.emplace(next_tick()).begin(owner, false));
  }

  void push(shared_frame added) {
    push_pongs();
    append(std::move(added));
  }

  /// For a frame that one of the connection's own tasks sends, which `has_room` counts.
  void push_own(shared_frame added) {
    push(std::move(added));
    own_end_ = queued_;
  }

  /// Stops a topic from extending the last frame, and counts what that has added so far.
  void seal() noexcept {
    if (last_size_ == 0) return;
    frames_.back()->seal();
    queued_ += frames_.back()->bytes().size() - std::exchange(last_size_, 0);
  }

  /// A peer that pings and does not read loses all but its latest pongs (RFC 6455 5.5.3).
  void push_pong(shared_frame pong) {
    if (pongs_ && pongs_->bytes().size() < batch_size)
      pongs_->extend(*pong);
    else
      pongs_ = std::move(pong);
  }

  /// Drops the frames that have not begun to go out.
  void drop_waiting() noexcept {
    seal();
    frames_.resize(first_ + (offset_ > 0 ? 1 : 0));
    charged_ = std::min(charged_, frames_.size());
    own_end_ = queued_ = taken_ + (offset_ > 0 ? rest_of_first().size() : 0);
    pongs_ = {};
  }

  void shut_down_at_end() noexcept { owes_shutdown_ = true; }

  /// Writes until all is out, or the stream makes it wait. It may throw what the stream does.
  progress flush(lowlevel::waiter& owner) {
    tick_.reset();
    check_phase_.reset();
    is_writing_ = false;
    seal();
    while (!is_cancelled_ && (!write_ || write_->succeeded())) {
      write_.reset();
      if (first_ < frames_.size() || pongs_) {
        std::string_view batch = take_batch();
        batch.remove_prefix(stream_.try_write(batch));
        if (batch.empty()) continue;
        write_.emplace(stream_.write(batch));
      } else if (std::exchange(owes_shutdown_, false)) {
        write_.emplace(stream_.shutdown());
      } else {
        return progress::done;
      }
      if (write_->begin(owner, false)) continue;
      is_writing_ = true;
      blocked_since_ = now();
      return progress::waiting;
    }
    return progress::failed;
  }

  /// Counts what waits for a peer that is behind against the budget. False if that has no room.
  [[nodiscard]] bool charge() noexcept {
    if (budget_ == nullptr) return true;
    if ((sliced_ && !sliced_->charge(budget_)) || (pongs_ && !pongs_->charge(budget_)))
      return false;
    for (charged_ = std::max(charged_, first_); charged_ < frames_.size(); ++charged_)
      if (!frames_[charged_]->charge(budget_)) return false;
    return share_.resize(frames_.capacity() * sizeof(shared_frame) + batch_.size(), true);
  }

  /// Whether it holds no more than a socket's buffer would, which is not worth closing a peer for.
  [[nodiscard]] bool holds_little() const noexcept {
    return queued_ - taken_ <= batch_size && (!sliced_ || sliced_->bytes().size() <= batch_size);
  }

  /// The next `flush` fails.
  void cancel() noexcept {
    is_cancelled_ = true;
    if (write_) write_->cancel();
  }

  [[nodiscard]] bool is_blocked() const noexcept { return is_writing_; }
  [[nodiscard]] time_point blocked_since() const noexcept { return blocked_since_; }

  /// Whether the connection's own tasks may send more. What topics queue later cannot starve them.
  [[nodiscard]] bool has_room() const noexcept { return own_end_ < taken_ + batch_size; }

  /// The bytes behind the first frame.
  [[nodiscard]] std::uint64_t backlog() noexcept {
    seal();
    return first_ < frames_.size() ? queued_ - taken_ - rest_of_first().size() : 0;
  }

  [[nodiscard]] bool has_unsent_frames() const noexcept { return queued_ > taken_; }

 private:
  static constexpr std::size_t batch_size = buffer::receive_size;
  /// Copying more than this costs more than a write of its own.
  static constexpr std::size_t most_joined = std::size_t{24} * 1024;
  /// Each slice of a large frame has the whole write timeout.
  static constexpr std::size_t slice_size = std::size_t{256} * 1024;

  [[nodiscard]] std::string_view rest_of_first() const noexcept {
    return frames_[first_]->bytes().substr(offset_);
  }

  void append(shared_frame added) {
    seal();
    frames_.push_back(std::move(added));
    last_size_ = frames_.back()->bytes().size();
    queued_ += last_size_;
  }

  void push_pongs() {
    if (pongs_) append(std::exchange(pongs_, {}));
  }

  // Gives bytes that stay valid until the next call.
  std::string_view take_batch() {
    if (first_ == frames_.size()) push_pongs();
    seal();
    drop_taken();
    batch_ = {};
    std::size_t size = 0;
    std::size_t end = first_;
    for (; end < frames_.size() && offset_ == 0; ++end) {
      const std::size_t next = frames_[end]->bytes().size();
      if (next > most_joined || size + next > batch_size) break;
      size += next;
    }
    if (end - first_ < 2) return take_slice();
    char* to = batch_.prepare(size).data();
    for (; first_ < end; ++first_) {
      const shared_frame joined = std::move(frames_[first_]);
      to = std::copy_n(joined->bytes().data(), joined->bytes().size(), to);
    }
    batch_.commit(size);
    taken_ += size;
    return batch_;
  }

  std::string_view take_slice() noexcept {
    sliced_ = frames_[first_];
    const std::string_view slice = rest_of_first().substr(0, slice_size);
    taken_ += slice.size();
    offset_ += slice.size();
    if (offset_ == sliced_->bytes().size()) {
      frames_[first_++] = {};
      offset_ = 0;
    }
    return slice;
  }

  void drop_taken() noexcept {
    sliced_ = {};
    if (first_ == 0 || 2 * first_ < frames_.size()) return;
    frames_.erase(frames_.begin(), frames_.begin() + static_cast<std::ptrdiff_t>(first_));
    charged_ -= std::min(charged_, first_);
    first_ = 0;
  }

  any_stream& stream_;
  http::memory_budget* budget_;
  http::memory_budget::share share_{budget_};

  /// Those before `first_` have been taken, and so have `offset_` bytes of that one.
  std::vector<shared_frame> frames_;
  std::size_t first_ = 0;
  std::size_t offset_ = 0;
  /// Those before this one have been counted against the budget.
  std::size_t charged_ = 0;
  /// What the last frame held when it was counted in `queued_`; 0 once that is sealed.
  std::size_t last_size_ = 0;
  /// Pongs that come after all of `frames_`, joined into one.
  shared_frame pongs_;

  /// Positions in all the bytes that it has been given.
  std::uint64_t queued_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t own_end_ = 0;

  /// What the current write refers to is in one of these.
  buffer batch_;
  shared_frame sliced_;

  std::optional<decltype(next_tick())> tick_;
  std::optional<decltype(immediate())> check_phase_;
  std::optional<lowlevel::operation_of<task<>>> write_;
  time_point blocked_since_;
  /// From the start of a write that waits until its owner has been notified.
  bool is_writing_ = false;
  bool owes_shutdown_ = false;
  bool is_cancelled_ = false;
};

}  // namespace rondo::websocket::internal
