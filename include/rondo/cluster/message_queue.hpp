#pragma once

#include <cstddef>
#include <optional>
#include <rondo/cluster/link.hpp>
#include <rondo/sync.hpp>
#include <string>
#include <utility>

namespace rondo::cluster {

/// From a worker to the primary.
struct message {
  message(unsigned sender, std::string text) noexcept : from(sender), bytes(std::move(text)) {}

  unsigned from;
  std::string bytes;
};

namespace internal {

/// The messages of all workers, on their way to the primary's program. It must outlive its loop's
/// tasks.
class message_queue {
 public:
  /// Passes on what `link` carries until the worker has closed it.
  task<> forward(unsigned worker, message_link::pointer link) {
    ++open_links_;
    message_reader input(link->socket);
    while (std::optional<std::string> bytes = co_await input.next()) {
      message received(worker, std::move(*bytes));
      co_await queue_.send(std::move(received));
    }
    --open_links_;
    changed_.notify_all();
  }

  task<message> receive() {
    ever_received_ = true;
    handling_ = false;
    changed_.notify_all();
    std::optional<message> next = co_await queue_.receive();
    handling_ = true;
    co_return std::move(*next);
  }

  /// Called as the workers begin to drain. An earlier message holds nothing up.
  void begin_drain() noexcept { handling_ = false; }

  /// Goes on once every link has ended, and the program has received all that they carried and has
  /// come back for more.
  task<> until_consumed() {
    co_await changed_.wait([this] { return open_links_ == 0 && queue_.size() == 0 && !handling_; });
  }

  [[nodiscard]] bool ever_received() const noexcept { return ever_received_; }
  [[nodiscard]] bool has_unreceived() const { return queue_.size() > 0; }

 private:
  channel<message> queue_{64};
  condition changed_;
  std::size_t open_links_ = 0;
  bool ever_received_ = false;
  /// The program has taken a message, and has not yet asked for the next.
  bool handling_ = false;
};

}  // namespace internal
}  // namespace rondo::cluster
