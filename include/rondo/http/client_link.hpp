#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <memory>
#include <new>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/job.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/inbox.hpp>
#include <rondo/http/outbox.hpp>
#include <rondo/http/transport.hpp>
#include <utility>

namespace rondo::http::internal {

/// The client's side of a connection.
class client_link {
 public:
  client_link(client_link&&) = delete;
  virtual ~client_link() = default;

  [[nodiscard]] virtual inbox& input() noexcept = 0;
  [[nodiscard]] virtual outbox& output() noexcept = 0;
  /// False if the server has closed it, or sent something, since the last response.
  [[nodiscard]] virtual bool is_quiet() const = 0;

 protected:
  client_link() noexcept = default;
};

/// Its pump is a task of its own, so that a write goes on between the awaits of a response. That
/// task borrows nothing, and ends when the link is destroyed.
template <rondo::stream Stream>
class socket_link final : public client_link {
 public:
  socket_link(Stream socket, delay write_timeout)
      : state_(std::make_shared<state>(std::move(socket), write_timeout)) {
    report_room_early(lowest_layer(state_->socket));
    spawn_background(pump, state_);
  }
  ~socket_link() override {
    try {
      state_->close();
    } catch (const usage_error&) {  // NOLINT(bugprone-empty-catch): a forked child just lets go.
    }
  }

  [[nodiscard]] inbox& input() noexcept override { return state_->input; }
  [[nodiscard]] outbox& output() noexcept override { return state_->output; }

  [[nodiscard]] bool is_quiet() const override {
    if constexpr (requires { state_->socket.has_buffered_input(); })
      if (state_->socket.has_buffered_input()) return false;
    char byte = 0;
    const int fd = lowest_layer(state_->socket).native_handle();
    return ::recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN;
  }

 private:
  struct state {
    state(Stream connected, delay write_timeout)
        : socket(std::move(connected)), output(wire, write_timeout) {}

    void close() {
      if (!socket.is_open()) return;
      output.fail(rondo::errc::closed);
      output.finish();
      // RFC 9112 9.8.
      if constexpr (requires { socket.notify_and_close(); })
        socket.notify_and_close();
      else
        static_cast<void>(socket.close());
    }

    Stream socket;
    stream_transport<Stream> wire{socket};
    inbox input{wire};
    outbox output;
  };

  static task<> pump(std::shared_ptr<state> self) {
    try {
      co_await self->output.pump();
    } catch (const cancelled&) {
      // The loop is ending, and the link is of no use to another.
      self->close();
      throw;
    } catch (const std::bad_alloc&) {
      self->output.fail(std::make_error_code(std::errc::not_enough_memory));
    }
  }

  std::shared_ptr<state> state_;
};

}  // namespace rondo::http::internal
