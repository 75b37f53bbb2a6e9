#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_sink.hpp>
#include <rondo/http/h1/body_encoder.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/time/timeout.hpp>
#include <string_view>

namespace rondo::http::internal {

/// Sends a response's body on an HTTP/1.1 connection.
class response_sink final : public body_sink {
 public:
  /// It adds the bytes of content that it queues or sends to `taken`.
  response_sink(lowlevel::write_queue<any_stream>& output, framing body, delay write_timeout,
                std::uint64_t& taken) noexcept
      : output_(output),
        encoder_(output, body, "response"),
        write_timeout_(write_timeout),
        taken_(taken) {}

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
    // Each slice has the whole write timeout.
    constexpr std::uint64_t slice_size = std::uint64_t{256} * 1024;
    const cork head_with_body(output_.sink());
    encoder_.begin_direct(count);
    co_await output_.await_flushed();
    for (std::uint64_t sent = 0; sent < count && !output_.failure(); sent += slice_size) {
      const result<std::uint64_t> done = co_await as_result(
          with_timeout(write_timeout_, write(sent, std::min(count - sent, slice_size))));
      // These two are the file's fault, not the peer's.
      if (done.error() == rondo::errc::unexpected_end || done.error() == std::errc::io_error)
        throw error(done.error(), "send a file as a body");
      if (done)
        taken_ += *done;
      else
        output_.fail(done.error());
    }
    expect(0);
    encoder_.end_direct();
    output_.flush_soon();
  }

 private:
  /// While it lasts, bytes that do not fill a TCP packet wait for more.
  class cork {
   public:
    explicit cork(const any_stream& stream) noexcept : socket_(stream.target<tcp_stream>()) {
      set(1);
    }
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
};

}  // namespace rondo::http::internal
