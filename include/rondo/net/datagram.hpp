#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <concepts>
#include <cstddef>
#include <optional>
#include <rondo/base/bytes.hpp>
#include <rondo/io/io_state.hpp>
#include <rondo/io/write_operations.hpp>
#include <string>

namespace rondo {

/// What came with a datagram's bytes.
template <class Address>
struct datagram {
  /// The bytes that were stored. An empty datagram is a datagram like any other.
  std::size_t size = 0;
  /// It was longer than the buffer, and the rest is lost.
  bool truncated = false;
  Address from{};
};

namespace detail {

inline constexpr int datagram_send_flags = MSG_DONTWAIT | MSG_NOSIGNAL;

/// A socket address as the kernel takes and gives it.
template <class T>
concept native_address = requires(const T& address, const sockaddr* native, socklen_t size) {
  T(native, size);
  { address.data() } -> std::same_as<const sockaddr*>;
  { address.size() } -> std::same_as<socklen_t>;
};

/// What a `msghdr` for one datagram points to.
struct message_parts {
  msghdr to_receive(mutable_bytes into) noexcept {
    bytes = {.iov_base = into.data(), .iov_len = into.size()};
    return header(&sender, sizeof sender);
  }

  template <native_address Address>
  msghdr to_send(const_bytes payload, const std::optional<Address>& to) noexcept {
    bytes = to_iovec(payload);
    return to ? header(const_cast<sockaddr*>(to->data()), to->size()) : header(nullptr, 0);
  }

  msghdr header(void* address, socklen_t size) noexcept {
    msghdr made{};
    made.msg_name = address;
    made.msg_namelen = size;
    made.msg_iov = &bytes;
    made.msg_iovlen = 1;
    return made;
  }

  iovec bytes;
  sockaddr_storage sender;
};

template <native_address Address>
datagram<Address> to_datagram(const msghdr& header, std::size_t size) noexcept {
  return {size, (header.msg_flags & MSG_TRUNC) != 0,
          Address(static_cast<const sockaddr*>(header.msg_name), header.msg_namelen)};
}

template <native_address Address>
class [[nodiscard]] datagram_receive final : public io_operation {
 public:
  datagram_receive(io_state& socket, mutable_bytes into) noexcept
      : io_operation(socket, direction::in, opcode::attempt), into_(into) {}

  [[nodiscard]] datagram<Address> value() const noexcept { return received_; }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "receive on"; }

  int attempt() noexcept override {
    message_parts parts{};
    msghdr header = parts.to_receive(into_);
    const int count = result_of(::recvmsg(fd(), &header, MSG_DONTWAIT));
    if (count >= 0) received_ = to_datagram<Address>(header, static_cast<std::size_t>(count));
    return count;
  }

  mutable_bytes into_;
  datagram<Address> received_;
};

template <native_address Address>
class [[nodiscard]] datagram_send final : public io_operation {
 public:
  /// With no address, it goes to the socket's peer. Unless `waits`, no room is `EBUSY`.
  datagram_send(io_state& socket, const_bytes bytes, const std::optional<Address>& to,
                bool waits = true) noexcept
      : io_operation(socket, direction::out, opcode::attempt),
        bytes_(bytes),
        to_(to),
        waits_(waits) {}

  [[nodiscard]] std::string describe() const override {
    return to_ ? "send to " + to_->to_string() : io_operation::describe();
  }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "send on"; }

  int attempt() noexcept override {
    message_parts parts{};
    const msghdr header = parts.to_send(bytes_, to_);
    const int count = result_of(::sendmsg(fd(), &header, datagram_send_flags));
    return count == -EAGAIN && !waits_ ? -EBUSY : count;
  }

  const_bytes bytes_;
  std::optional<Address> to_;
  bool waits_;
};

}  // namespace detail
}  // namespace rondo
