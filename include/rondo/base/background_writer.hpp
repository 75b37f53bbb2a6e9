#pragma once

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <rondo/base/worker_pool.hpp>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>

namespace rondo::detail {

/// Takes the messages that their receiver has no room for, and writes them in order on a thread
/// that may block. `Write` makes one such write, to a `Destination`.
template <class Destination, void (*Write)(const Destination&, std::string_view) noexcept>
class [[gnu::visibility("default")]] background_writer {
 public:
  /// The bytes that have yet to go out. While there are any, a direct write would overtake them.
  [[nodiscard]] static std::size_t backlog() noexcept { return backlog_; }

  /// Throws if there is no memory or no thread for it.
  static void post(Destination to, std::string_view message) {
    // Never destroyed, since static destructors may have something to write.
    static const auto* const pool = [] {
      std::atexit(flush);
      // A forked child has neither its parent's thread nor its queue.
      ::pthread_atfork(nullptr, nullptr, [] { backlog_ = 0; });
      return new std::shared_ptr(std::make_shared<worker_pool>("rondo-writer", 1));
    }();
    auto job = std::make_unique<queued_message>(std::move(to), message);
    (*pool)->submit(*job, nullptr);
    std::ignore = job.release();
  }

  /// Gives the backlog a moment to go out, before the process ends.
  static void flush() noexcept {
    for (int waited_ms = 0; waited_ms < 150 && backlog() > 0; ++waited_ms)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

 private:
  class queued_message final : public work {
   public:
    queued_message(Destination to, std::string_view text) : to_(std::move(to)), text_(text) {
      backlog_ += text_.size();
    }
    queued_message(queued_message&&) = delete;
    ~queued_message() { backlog_ -= text_.size(); }

    void execute() noexcept override { Write(to_, text_); }
    void discard() noexcept override { delete this; }
    void deliver() noexcept override {}

   private:
    Destination to_;
    std::string text_;
  };

  static inline constinit std::atomic<std::size_t> backlog_ = 0;
};

}  // namespace rondo::detail
