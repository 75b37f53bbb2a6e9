#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <rondo/base/bytes.hpp>
#include <rondo/net/datagram.hpp>
#include <rondo/net/socket_address.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace rondo {

/// The most datagrams that one batch moves.
inline constexpr std::size_t max_udp_batch = 64;

/// Room for one datagram of a batch. Set `buffer`; a receive sets the rest.
struct udp_slot : datagram<socket_address> {
  [[nodiscard]] std::string_view bytes() const noexcept { return {buffer.data(), size}; }

  mutable_bytes buffer{};
};

struct udp_message {
  const_bytes bytes;
  /// Nothing for the peer of a connected socket.
  std::optional<socket_address> to{};
  /// The local address to send from; by default routing decides.
  std::optional<socket_address> from{};
};

namespace detail {

/// Moves as many of `Item`s as one system call will, and gives the count.
template <class Item>
class batch_operation : public io_operation {
 public:
  [[nodiscard]] std::size_t value() const noexcept { return static_cast<std::size_t>(result); }

 protected:
  batch_operation(io_state& socket, direction which, std::span<Item> all) noexcept
      : io_operation(socket, which, opcode::attempt),
        items(all.first(std::min(all.size(), max_udp_batch))) {}
  batch_operation(batch_operation&&) noexcept = default;
  ~batch_operation() = default;

  [[nodiscard]] unsigned count() const noexcept { return static_cast<unsigned>(items.size()); }

  std::span<Item> items;

 private:
  bool prepare() noexcept final { return !items.empty(); }
};

class [[nodiscard]] batch_receive final : public batch_operation<udp_slot> {
 public:
  batch_receive(io_state& socket, std::span<udp_slot> slots) noexcept
      : batch_operation(socket, direction::in, slots) {}

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "receive on"; }

  int attempt() noexcept override {
    std::array<message_parts, max_udp_batch> parts;
    std::array<mmsghdr, max_udp_batch> headers;
    for (std::size_t index = 0; index < items.size(); ++index)
      headers[index] = {parts[index].to_receive(items[index].buffer), 0};
    const int got = result_of(sys::recvmmsg(fd(), headers.data(), count(), MSG_DONTWAIT, nullptr));
    for (std::size_t index = 0; std::cmp_less(index, got); ++index)
      items[index] = {to_datagram<socket_address>(headers[index].msg_hdr, headers[index].msg_len),
                      items[index].buffer};
    return got;
  }
};

class [[nodiscard]] batch_send final : public batch_operation<const udp_message> {
 public:
  batch_send(io_state& socket, std::span<const udp_message> messages) noexcept
      : batch_operation(socket, direction::out, messages) {}

  // Only the first can fail.
  [[nodiscard]] std::string describe() const override {
    if (items.empty() || !items.front().to) return io_operation::describe();
    return "send to " + items.front().to->to_string();
  }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "send on"; }

  int attempt() noexcept override {
    std::array<message_parts, max_udp_batch> parts;
    std::array<mmsghdr, max_udp_batch> headers;
    for (std::size_t index = 0; index < items.size(); ++index)
      headers[index] = {
          parts[index].to_send(items[index].bytes, items[index].to, items[index].from), 0};
    return result_of(sys::sendmmsg(fd(), headers.data(), count(), datagram_send_flags));
  }
};

}  // namespace detail
}  // namespace rondo
