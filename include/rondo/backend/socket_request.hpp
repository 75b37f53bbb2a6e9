#pragma once

#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <concepts>
#include <cstdint>
#include <new>
#include <rondo/backend/request.hpp>
#include <rondo/backend/socket_calls.hpp>
#include <rondo/base/buffer.hpp>
#include <rondo/base/unique_fd.hpp>
#include <utility>

namespace rondo::detail {

class socket_request;

enum class direction : std::uint8_t { in, out };

/// A descriptor that can be polled, with at most one request each way.
class source {
 public:
  /// Whether `call` is with the backend and has not finished.
  [[nodiscard]] bool is_waiting(const socket_request& call) const noexcept {
    return in_ == &call || out_ == &call;
  }

  unique_fd fd;
  /// A read that did not fill its buffer took all that there was. True of TCP.
  bool short_read_drains = false;
  /// Other loops may be accepting from the same socket.
  std::atomic<bool> shared = false;

 private:
  friend class epoll_driver;
  friend class uring_driver;
  friend class simulated_driver;

  socket_request*& active(direction way) noexcept { return way == direction::in ? in_ : out_; }

  bool in_epoll_ : 1 = false;
  /// The last read was short, and epoll has reported no edge since.
  bool drained_ : 1 = false;
  /// A hang-up or urgent data has come, so a short read no longer means that nothing is left.
  bool always_try_ : 1 = false;
  /// `in_` is a receive on the ring, which epoll must leave alone.
  bool ring_receives_ : 1 = false;
  socket_request* in_ = nullptr;
  socket_request* out_ = nullptr;
};

/// A request on a socket, a pipe or anything else that can be polled.
class socket_request : public request {
 public:
  /// For `opcode::attempt`: a non-blocking call. Gives a `result`, `-EAGAIN` to wait.
  virtual int attempt() noexcept { return -ENOSYS; }

  direction way = direction::in;
  /// The socket was emptied in this very turn, so the request waits for the poll phase untried.
  bool expects_wait = false;
  /// Used by `whole_write`. Declared here to fill the padding after `way`.
  bool made_progress = false;
  source* target = nullptr;

 protected:
  socket_request() noexcept = default;
  socket_request(socket_request&&) noexcept = default;
  ~socket_request() = default;
};

struct peer_address {
  sockaddr_storage storage;
  socklen_t size;
};

inline constexpr int accept_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

/// Fills `into` by calling `read`, and leaves it no larger than need be.
inline int read_pooled(buffer& into, std::invocable<mutable_bytes> auto read) noexcept {
  try {
    // Memory comes first: once the bytes have left the kernel, failing would lose them.
    const int count = read(into.prepare(buffer::receive_size));
    if (count > 0) into.commit(static_cast<std::size_t>(count));
    into.shrink();
    return count;
  } catch (const std::bad_alloc&) {
    return -ENOMEM;
  }
}

inline int connect_without_waiting(int fd, const sockaddr* address, socklen_t size) noexcept {
  // Asked again, connect reports how the first call ended.
  const int result = result_of(sys::connect(fd, address, size));
  if (result == -EINPROGRESS || result == -EALREADY) return -EAGAIN;
  return result == -EISCONN ? 0 : result;
}

/// Makes the request's system call without waiting.
inline int perform(socket_request& call) noexcept {
  constexpr int send_flags = MSG_DONTWAIT | MSG_NOSIGNAL;
  const int fd = call.target->fd.get();
  switch (call.code) {
    case opcode::accept: {
      auto* const peer = static_cast<peer_address*>(call.data);
      auto* const address = reinterpret_cast<sockaddr*>(&peer->storage);
      return result_of(sys::accept4(fd, address, &peer->size, accept_flags));
    }
    case opcode::connect:
      return connect_without_waiting(fd, static_cast<sockaddr*>(call.data), call.size);
    case opcode::recv: return result_of(sys::recv(fd, call.data, call.size, MSG_DONTWAIT));
    case opcode::recv_pooled:
      return read_pooled(*static_cast<buffer*>(call.data), [fd](mutable_bytes room) {
        return result_of(sys::recv(fd, room.data(), room.size(), MSG_DONTWAIT));
      });
    case opcode::send: return result_of(sys::send(fd, call.data, call.size, send_flags));
    case opcode::sendmsg:
      return result_of(sys::sendmsg(fd, static_cast<msghdr*>(call.data), send_flags));
    default: return call.attempt();
  }
}

/// Makes the call and sets its `result`. False if it has to wait.
inline bool try_call(socket_request& call) noexcept {
  do call.result = perform(call);
  while (call.result == -EINTR);
  return call.result != -EAGAIN;
}

/// Whether a receive that is over took all that its socket had.
inline bool drained_its_socket(const socket_request& call) noexcept {
  const std::size_t room = call.code == opcode::recv ? call.size : buffer::receive_size;
  return call.target->short_read_drains && call.result > 0 && std::cmp_less(call.result, room);
}

}  // namespace rondo::detail
