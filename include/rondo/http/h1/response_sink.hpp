#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_sink.hpp>
#include <rondo/http/h1/body_encoder.hpp>
#include <rondo/http/h1/send_backlog.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/time/timeout.hpp>
#include <string_view>

namespace rondo::http::internal {

/// Sends a response's body on an HTTP/1.1 connection.
class response_sink final : public body_sink {
 public:
  /// It adds the bytes of content that it queues or sends to `taken`, and sets `has_backlog` if the
  /// next response must first await `drain_backlog`.
  response_sink(lowlevel::write_queue<any_stream>& output, framing body, delay write_timeout,
                std::uint64_t& taken, bool& has_backlog) noexcept
      : output_(output),
        encoder_(output, body, "response"),
        write_timeout_(write_timeout),
        taken_(taken),
        has_backlog_(has_backlog) {}

  void append(std::string_view content) override {
    encoder_.append(content);
    taken_ += content.size();
    output_.flush_soon();
  }

  [[nodiscard]] std::size_t room() const noexcept override { return output_.room(); }
  task<> await_room() override { return output_.await_room(); }

  void expect(std::uint64_t count) const override {
    if (output_.failure()) throw error(output_.failure(), "write a response body");
    encoder_.require_room(count);
  }

  void end(headers_view trailers) override {
    encoder_.end(trailers);
    output_.flush_soon();
  }

  [[nodiscard]] any_stream* direct_stream() const noexcept override { return &output_.sink(); }

  task<> append_direct(direct_writer& write, std::uint64_t count) override {
    auto* const socket = output_.sink().target<tcp_stream>();
    const cork head_with_body(socket);
    encoder_.begin_direct(count);
    co_await output_.await_flushed();
    for (std::uint64_t sent = 0; sent < count && !output_.failure();) {
      const bool may_grow = socket != nullptr && count - sent > least_slice;
      const std::uint64_t slice =
          std::min(count - sent, may_grow ? slice_for(*socket) : least_slice);
      std::optional<backlog_allowance> allowance;
      if (slice > least_slice) allowance.emplace(*socket);
      has_backlog_ = allowance.has_value();
      note_sent(co_await as_result(with_timeout(write_timeout_, write(sent, slice))));
      allowance.reset();
      sent += slice;
      const bool is_last_write = sent == count && encoder_.is_complete();
      if (!has_backlog_ || is_last_write || output_.failure()) continue;
      const result<> drained = co_await drain_backlog(*socket, write_timeout_);
      output_.fail(drained.error());
      has_backlog_ = false;
    }
    expect(0);
    encoder_.end_direct();
    output_.flush_soon();
  }

 private:
  void note_sent(const result<std::uint64_t>& done) {
    // These two are the file's fault, not the peer's.
    if (done.error() == rondo::errc::unexpected_end || done.error() == std::errc::io_error)
      throw error(done.error(), "send a file as a body");
    taken_ += done.value_or(0);
    output_.fail(done.error());
  }

  /// While it lasts, bytes that do not fill a TCP packet wait for more.
  class cork {
   public:
    explicit cork(const tcp_stream* socket) noexcept : socket_(socket) { set(1); }
    cork(cork&&) = delete;
    ~cork() { set(0); }

   private:
    void set(int value) const noexcept {
      if (socket_ != nullptr)
        ::setsockopt(socket_->native_handle(), IPPROTO_TCP, TCP_CORK, &value, sizeof value);
    }

    const tcp_stream* socket_;
  };

  lowlevel::write_queue<any_stream>& output_;
  body_encoder encoder_;
  delay write_timeout_;
  std::uint64_t& taken_;
  bool& has_backlog_;
};

}  // namespace rondo::http::internal
