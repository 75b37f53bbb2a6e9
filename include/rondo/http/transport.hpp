#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstdint>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/base/result.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/fs/send_file.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/time/timeout.hpp>
#include <typeinfo>

namespace rondo::http::internal {

/// A stream of any type, with its failures as values, since peers fail as a matter of routine.
class transport {
 public:
  virtual task<result<buffer>> receive() = 0;
  virtual task<result<>> write(const_bytes bytes, delay limit) = 0;
  virtual task<result<std::uint64_t>> send_file(fs::file& from, std::uint64_t offset,
                                                std::uint64_t count, delay limit) = 0;
  virtual task<result<>> shutdown(delay limit) = 0;
  /// While on, bytes that do not fill a packet wait for more, where the stream has packets.
  virtual void cork(bool on) noexcept = 0;
  /// Ends the connection so that the peer sees an error, where the stream has a way to.
  virtual void reset() = 0;

  [[nodiscard]] virtual std::optional<socket_address> peer_address() const = 0;
  /// The stream, if it is of that type.
  [[nodiscard]] virtual void* stream_of(const std::type_info& type) const noexcept = 0;

 protected:
  transport() noexcept = default;
  transport(transport&&) noexcept = default;
  ~transport() = default;
};

/// The kernel reports room only once a third of a send buffer of up to 4 MB has gone, which for a
/// slow but steady reader would take longer than the write timeout.
template <class Socket>
void report_room_early(Socket& socket) {
  if constexpr (requires { socket.local_address().port(); })
    socket.set_option(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 128 * 1024);
}

/// The socket under any layers such as TLS.
template <class Stream>
auto& lowest_layer(Stream& layered) noexcept {
  if constexpr (requires { layered.next_layer(); })
    return lowest_layer(layered.next_layer());
  else
    return layered;
}

template <rondo::stream Stream>
class stream_transport final : public transport {
 public:
  explicit stream_transport(Stream& borrowed) noexcept : stream_(borrowed) {}

  task<result<buffer>> receive() override { co_return co_await as_result(rondo::receive(stream_)); }
  task<result<>> write(const_bytes bytes, delay limit) override {
    co_return co_await timed_write(bytes, limit);
  }
  task<result<std::uint64_t>> send_file(fs::file& from, std::uint64_t offset, std::uint64_t count,
                                        delay limit) override {
    co_return co_await as_result(
        with_timeout(limit, rondo::send_file(stream_, from, offset, count)));
  }
  task<result<>> shutdown(delay limit) override {
    co_return co_await as_result(with_timeout(limit, stream_.shutdown()));
  }

  void cork(bool on) noexcept override {
    const int value = on ? 1 : 0;
    if constexpr (requires { lowest_layer(stream_).set_no_delay(true); })
      ::setsockopt(lowest_layer(stream_).native_handle(), IPPROTO_TCP, TCP_CORK, &value,
                   sizeof value);
  }

  void reset() override {
    if constexpr (requires { lowest_layer(stream_).reset(); })
      static_cast<void>(lowest_layer(stream_).reset());
  }

  [[nodiscard]] std::optional<socket_address> peer_address() const override {
    if constexpr (requires { socket_address(lowest_layer(stream_).peer_address()); })
      return lowest_layer(stream_).peer_address();
    else
      return std::nullopt;
  }

  [[nodiscard]] void* stream_of(const std::type_info& type) const noexcept override {
    return type == typeid(Stream) ? &stream_ : nullptr;
  }

 private:
  // Built outside the coroutine, whose frame would hold each of the temporaries.
  [[gnu::flatten]] auto timed_write(const_bytes bytes, delay limit) {
    return as_result(with_timeout(limit, stream_.write(bytes)));
  }

  Stream& stream_;
};

}  // namespace rondo::http::internal
