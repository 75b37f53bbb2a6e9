#pragma once

#include <cstddef>
#include <cstdint>
#include <rondo/http2/limits.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <utility>

namespace rondo::http2::internal {

class admission;

/// The handlers that are running on all of a server's connections.
struct server_load {
  /// Connections refill their assured handlers without queueing, and enough of them could fill the
  /// server for good. So the queue always has an eighth of `most`.
  [[nodiscard]] bool is_full() const noexcept { return running >= most && 8 * unassured >= most; }

  std::size_t most = 0;
  std::size_t running = 0;
  /// Those beyond what their connections are assured of.
  std::size_t unassured = 0;
  /// The connections whose requests wait for room here, longest first.
  lowlevel::intrusive_list<admission> waiting;
};

/// Decides which of a connection's requests are taken, and when their handlers may start.
class admission : public lowlevel::list_hook<admission> {
 public:
  /// What one stream counts for, from its first frame until its task has ended.
  class ticket {
   public:
    explicit ticket(admission& gate) noexcept : gate_(gate) { ++gate_.streams_; }
    ticket(ticket&&) = delete;
    ~ticket() {
      release_output();
      --gate_.streams_;
      gate_.settled_ -= is_settled_ ? 1 : 0;
      if (has_started_) {
        if (--gate_.running_ >= assured_handlers) --gate_.load_.unassured;
        --gate_.load_.running;
      }
      gate_.wake_others();
      gate_.wake_own();
    }

    [[nodiscard]] bool must_wait() const noexcept { return gate_.is_congested(); }
    /// Ask `must_wait` again afterwards.
    lowlevel::notifier::wait_operation await_turn() noexcept { return gate_.await_relief(); }

    /// Its handler is about to run.
    void start() noexcept {
      has_started_ = true;
      if (++gate_.running_ > assured_handlers) ++gate_.load_.unassured;
      ++gate_.load_.running;
      gate_.wake_others();
    }

    /// It was answered and is closed, so the client may open another.
    void settle() noexcept {
      is_settled_ = true;
      ++gate_.settled_;
    }

    /// Its whole response waits for the client to take it.
    void hold_output(std::size_t size) noexcept {
      held_ = size;
      gate_.held_output_ += size;
      ++gate_.holders_;
    }

    void release_output() noexcept {
      if (held_ == 0) return;
      gate_.held_output_ -= std::exchange(held_, 0);
      --gate_.holders_;
      gate_.wake_own();
    }

   private:
    admission& gate_;
    std::size_t held_ = 0;
    bool has_started_ = false;
    bool is_settled_ = false;
  };

  admission(const limits& given, server_load& load) noexcept
      : load_(load), max_streams_(given.max_streams), max_output_(given.max_queued_output) {}
  admission(admission&&) = delete;

  [[nodiscard]] std::uint32_t streams() const noexcept { return streams_; }

  /// Whether another stream may be opened. Settled ones are bounded too, since their hooks may
  /// wait.
  [[nodiscard]] bool has_room() const noexcept {
    return streams_ - settled_ < max_streams_ && settled_ <= max_streams_;
  }

 private:
  /// What a connection may run however full the server is.
  static constexpr std::size_t assured_handlers = 8;

  // One response alone, however large, must not hold up the others.
  [[nodiscard]] bool holds_too_much() const noexcept {
    return holders_ > 1 && held_output_ > max_output_;
  }
  [[nodiscard]] bool is_congested() const noexcept {
    return holds_too_much() || (running_ >= assured_handlers && load_.is_full());
  }

  lowlevel::notifier::wait_operation await_relief() noexcept {
    queue_if_full();
    wake_others();
    return relief_.wait("wait for other HTTP/2 streams to end");
  }

  void queue_if_full() noexcept {
    if (load_.is_full() && !linked()) load_.waiting.push_back(*this);
  }

  void wake_own() noexcept {
    if (relief_.has_waiters()) is_congested() ? queue_if_full() : relief_.notify();
  }

  // Room on the server wakes one connection. Whatever each of its requests does next, it calls this
  // again, so room that it leaves goes on to the next.
  void wake_others() noexcept {
    while (!load_.waiting.empty() && !load_.is_full()) {
      admission& next = *load_.waiting.pop_front();
      if (next.relief_.has_waiters()) return next.relief_.notify();
    }
  }

  server_load& load_;
  lowlevel::notifier relief_;
  std::uint32_t max_streams_;
  std::size_t max_output_;
  std::uint32_t streams_ = 0;
  std::uint32_t settled_ = 0;
  std::size_t running_ = 0;
  std::size_t held_output_ = 0;
  std::size_t holders_ = 0;
};

}  // namespace rondo::http2::internal
