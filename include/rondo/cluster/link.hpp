#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/job.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/reader.hpp>
#include <rondo/net/unix_stream.hpp>
#include <rondo/sync/mutex.hpp>
#include <string>
#include <string_view>
#include <utility>

// How a primary and a worker talk. After a reload they may be different builds, so none of this
// may change meaning.

namespace rondo::cluster {

inline constexpr std::size_t max_message = std::size_t{16} << 20;

namespace internal {

/// Holds the worker's id, its count of listeners, the milliseconds between its heartbeats and
/// those of its grace period, and the primary's pid, with a space between each.
inline constexpr const char* worker_variable = "RONDO_CLUSTER_WORKER";

/// Carries the bytes below. Messages have their own socket, so that a backlog of them cannot look
/// like a stuck loop.
inline constexpr int status_descriptor = 3;
inline constexpr int message_descriptor = 4;
inline constexpr int first_listener_descriptor = 5;

inline constexpr std::string_view ready_byte = "R";
inline constexpr std::string_view heartbeat_byte = "H";
inline constexpr std::string_view draining_byte = "D";

using message_size = std::uint32_t;

/// The socket that carries messages. A message that has begun to go out is finished by a task of
/// its own, since one that stopped part-way would end the link for good.
class message_link {
 public:
  using pointer = std::shared_ptr<message_link>;

  explicit message_link(unix_stream connected) : socket(std::move(connected)) {}

  /// If it is cancelled, the message is sent whole or not at all.
  static task<> send(pointer self, const_bytes bytes) {
    if (bytes.size() > max_message)
      throw error(errc::limit_exceeded, "send a cluster message of over 16 MiB");
    permit turn = co_await self->turn_.lock();
    auto sending = spawn_background(write, self, std::string(bytes.view()), std::move(turn));
    const result<> sent = co_await sending;
    if (!sent) throw error(sent.error(), "send a cluster message");
  }

  unix_stream socket;

 private:
  static task<result<>> write(pointer self, std::string bytes, permit /*turn*/) {
    const auto size = static_cast<message_size>(bytes.size());
    co_return co_await as_result(self->socket.write(const_bytes(&size, sizeof size), bytes));
  }

  mutex turn_;
};

class message_reader {
 public:
  explicit message_reader(unix_stream& link) noexcept
      : input_(link, sizeof(message_size) + max_message) {}

  /// Nothing once the other side has gone. Cancelling loses nothing.
  task<std::optional<std::string>> next() {
    message_size size = 0;
    while (!whole(size)) {
      const result<bool> more = co_await as_result(input_.fill());
      if (!more.value_or(false)) co_return std::nullopt;
    }
    std::string bytes(input_.buffered().substr(sizeof size, size));
    input_.consume(sizeof size + size);
    co_return bytes;
  }

 private:
  bool whole(message_size& size) const noexcept {
    const std::string_view held = input_.buffered();
    if (held.size() < sizeof size) return false;
    std::memcpy(&size, held.data(), sizeof size);
    return held.size() - sizeof size >= size;
  }

  reader<unix_stream> input_;
};

}  // namespace internal
}  // namespace rondo::cluster
