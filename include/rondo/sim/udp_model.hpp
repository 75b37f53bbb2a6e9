#pragma once

#include <poll.h>

#include <deque>
#include <memory>
#include <optional>
#include <rondo/sim/socket_model.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo::detail {

struct udp_packet {
  machine* sender;
  machine* receiver;
  ip_port from;
  ip_port to;
  std::string bytes;
};

/// Carries datagrams. Unlike TCP's segments, those that cannot get through are lost.
class udp_carrier {
 public:
  explicit udp_carrier(network& net) noexcept : net_(net) {}

  void send(const udp_packet& packet) {
    const sim::link_options path = net_.between(*packet.sender, *packet.receiver).options;
    if (net_.time.luck.chance(path.loss)) return note_loss(packet);
    for (int copies = net_.time.luck.chance(path.duplication) ? 2 : 1; copies > 0; --copies)
      net_.time.at(net_.time.after(path.latency, path.jitter), [this, packet] { deliver(packet); });
  }

  /// For when a link has been released.
  void retry() {
    for (const udp_packet& each : std::exchange(held_, {})) deliver(each);
  }

 private:
  void note_loss(const udp_packet& packet) {
    net_.time.note(packet.receiver->name, "port ", packet.to.port, " misses a datagram");
  }

  void deliver(const udp_packet& packet);

  network& net_;
  std::vector<udp_packet> held_;
};

/// A simulated UDP socket.
class udp_model final : public ip_socket_model {
 public:
  udp_model(network& net, boot owner, int family, udp_carrier& carrier)
      : ip_socket_model(net, owner, family, SOCK_DGRAM), carrier_(carrier) {}

  /// The socket that takes what `from` sends to `to`; null for none.
  [[nodiscard]] static udp_model* receiver_at(machine& host, ip_port to, ip_port from) noexcept {
    auto* const found = static_cast<udp_model*>(find(host, SOCK_DGRAM, to));
    return found != nullptr && found->peer_.value_or(from) == from ? found : nullptr;
  }

  /// False if there is no room for it.
  bool enqueue(const udp_packet& packet) {
    if (queued_size_ + cost_of(packet) > buffer_size) return false;
    queued_size_ += cost_of(packet);
    inbox_.push_back(packet);
    wake();
    return true;
  }

  /// Only a connected socket hears that nothing listens at its peer.
  void on_refusal() noexcept {
    is_refused_ = peer_.has_value();
    wake();
  }

  int connect(const sockaddr* address, socklen_t /*size*/) override {
    const std::optional<ip_port> to = destination(address);
    const std::optional<ip_port> from = to ? source_for(*to) : std::nullopt;
    if (!from) return refuse_with(ENETUNREACH);
    local_ = *from;
    peer_ = to;
    return 0;
  }

  int listen(int /*backlog*/) override { return refuse_with(EOPNOTSUPP); }
  int accept4(sockaddr* /*peer*/, socklen_t* /*size*/, int /*flags*/) override {
    return refuse_with(EOPNOTSUPP);
  }
  int shutdown(int /*how*/) override { return refuse_with(EOPNOTSUPP); }

  [[nodiscard]] short poll() const noexcept override {
    return static_cast<short>(POLLOUT | (inbox_.empty() ? 0 : POLLIN) |
                              (is_refused_ ? POLLERR : 0));
  }

 private:
  /// Linux's default, in which each datagram also pays for its bookkeeping.
  static constexpr std::size_t buffer_size = 212'992;
  static std::size_t cost_of(const udp_packet& packet) noexcept {
    return packet.bytes.size() + 768;
  }

  ssize_t send_bytes(std::string_view bytes, const sockaddr* address) override {
    constexpr std::size_t max_datagram = 65'507;
    if (std::exchange(is_refused_, false)) return refuse_with(ECONNREFUSED);
    if (address == nullptr && !peer_) return refuse_with(EDESTADDRREQ);
    if (bytes.size() > max_datagram) return refuse_with(EMSGSIZE);
    const std::optional<ip_port> to = address != nullptr ? destination(address) : peer_;
    const std::optional<ip_port> from = to ? source_for(*to) : std::nullopt;
    if (!from || !owner_.is_current() || IN_MULTICAST(to->ip)) return refuse_with(ENETUNREACH);
    machine* const receiver = net_.route(*owner_.host, *to);
    net_.time.note(owner_.host->name, "port ", from->port, " sends a datagram of ", payload{bytes},
                   " to ", receiver != nullptr ? std::string_view(receiver->name) : "nowhere", ":",
                   to->port);
    if (receiver != nullptr) carrier_.send({owner_.host, receiver, *from, *to, std::string(bytes)});
    return static_cast<ssize_t>(bytes.size());
  }

  ssize_t receive_bytes(mutable_bytes into, msghdr& about) override {
    if (std::exchange(is_refused_, false)) return refuse_with(ECONNREFUSED);
    if (inbox_.empty()) return refuse_with(EAGAIN);
    const udp_packet next = std::move(inbox_.front());
    inbox_.pop_front();
    queued_size_ -= cost_of(next);
    net_.time.note(owner_.host->name, "port ", local_.port, " receives ", payload{next.bytes});
    if (about.msg_name != nullptr)
      to_native(next.from, static_cast<sockaddr*>(about.msg_name), &about.msg_namelen);
    about.msg_flags = next.bytes.size() > into.size() ? int{MSG_TRUNC} : 0;
    return static_cast<ssize_t>(next.bytes.copy(into.data(), into.size()));
  }

  udp_carrier& carrier_;
  std::deque<udp_packet> inbox_;
  std::size_t queued_size_ = 0;
  bool is_refused_ = false;
};

inline void udp_carrier::deliver(const udp_packet& packet) {
  if (!net_.reaches(*packet.sender, packet.receiver)) return note_loss(packet);
  if (net_.between(*packet.sender, *packet.receiver).is_held) return held_.push_back(packet);
  udp_model* const socket = udp_model::receiver_at(*packet.receiver, packet.to, packet.from);
  if (socket != nullptr && socket->enqueue(packet)) return;
  note_loss(packet);
  if (socket != nullptr) return;
  const sim::link_options back = net_.between(*packet.receiver, *packet.sender).options;
  net_.time.at(net_.time.after(back.latency, back.jitter), [this, packet] {
    udp_model* const sender = udp_model::receiver_at(*packet.sender, packet.from, packet.to);
    if (sender != nullptr && net_.reaches(*packet.receiver, packet.sender)) sender->on_refusal();
  });
}

}  // namespace rondo::detail
