#pragma once

#include <cerrno>
#include <concepts>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/notifier.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/memory_stream.hpp>
#include <rondo/net/connector.hpp>
#include <rondo/net/listener.hpp>
#include <string>
#include <utility>

namespace rondo {

/// A listener within one loop, for tests. Its connections are `memory_stream`s. Destroying it
/// closes it.
class memory_listener {
  class state;

 public:
  using stream_type = memory_stream;

  explicit memory_listener(memory_stream_options options = {})
      : state_(std::make_shared<state>(options)) {}
  memory_listener(memory_listener&&) noexcept = default;
  ~memory_listener() { close(); }

  /// Gives the client's end of a new connection. Once closed, it throws `connection_refused`.
  [[nodiscard]] memory_stream connect() const { return state_->connect(); }

  /// Connects to this listener, whatever the origin.
  template <class = void>
  [[nodiscard]] rondo::connector connector() const {
    return [listening = state_](const origin& /*to*/) { return connect_to(listening); };
  }

  task<memory_stream> accept() { return state_->accept(); }

  void close() noexcept {
    if (state_) state_->close();
  }

  [[nodiscard]] bool is_open() const noexcept { return state_ && state_->is_open(); }

  /// See `lowlevel::borrow`.
  [[nodiscard]] static auto borrow(std::same_as<memory_listener> auto& self) {
    return lowlevel::listener_view(self.state_);
  }

 private:
  class state : public std::enable_shared_from_this<state> {
   public:
    using stream_type = memory_stream;

    explicit state(const memory_stream_options& options) noexcept : options_(options) {}

    memory_stream connect() {
      if (!is_open_) detail::throw_errno(ECONNREFUSED, "connect to " + name());
      auto [near, far] = memory_stream::pair(options_);
      backlog_.push_back(std::move(far));
      changed_.notify();
      return std::move(near);
    }

    task<memory_stream> accept() { return accept_from(shared_from_this()); }

    task<> closed() {
      while (is_open_) co_await changed_.wait("wait for the drain of a memory listener");
    }

    void close() noexcept {
      is_open_ = false;
      if (!keeps_backlog_) backlog_.clear();
      changed_.notify();
    }

    [[nodiscard]] bool is_open() const noexcept { return is_open_; }
    [[nodiscard]] static std::string name() { return "a memory listener"; }

    void keep_backlog(std::size_t count) noexcept {
      keeps_backlog_ = count > 0;
      if (!is_open_) close();
    }

    std::optional<memory_stream> take_backlog() {
      if (backlog_.empty()) return std::nullopt;
      std::optional<memory_stream> next(std::move(backlog_.front()));
      backlog_.pop_front();
      return next;
    }

   private:
    static task<memory_stream> accept_from(std::shared_ptr<state> self) {
      while (self->is_open_ && self->backlog_.empty())
        co_await self->changed_.wait("accept on a memory listener");
      if (!self->is_open_) throw error(errc::closed, "accept on " + name());
      std::optional<memory_stream> next = self->take_backlog();
      co_return std::move(*next);
    }

    memory_stream_options options_;
    std::deque<memory_stream> backlog_;
    detail::notifier changed_;
    bool is_open_ = true;
    bool keeps_backlog_ = false;
  };

  static task<memory_stream> connect_to(std::shared_ptr<state> listening) {
    co_return listening->connect();
  }

  std::shared_ptr<state> state_;
};

}  // namespace rondo
