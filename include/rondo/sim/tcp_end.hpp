#pragma once

#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <rondo/base/buffer.hpp>
#include <rondo/sim/socket_model.hpp>
#include <rondo/sim/tcp_wire.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::detail {

class tcp_end;

/// A simulated socket that listens.
class tcp_acceptor {
 public:
  virtual void enqueue(std::shared_ptr<tcp_end> established) = 0;
  [[nodiscard]] virtual bool is_listening() const noexcept = 0;

 protected:
  ~tcp_acceptor() = default;
};

/// One end of a TCP connection, as its kernel keeps it. It can outlive its socket. Its calls end as
/// Linux's do, which tests/sim/loopback_test.cpp holds it to.
///
/// | state | meaning |
/// | --- | --- |
/// | `opening` | the handshake is under way |
/// | `open` | either side may have sent its FIN, and the socket may have been closed |
/// | `gone` | reset, timed out, or lost in a crash. It answers every segment with a reset |
class tcp_end final : private tcp_wire::terminal {
 public:
  /// Both ends, which point at each other and so share one lifetime. `far` is null for an address
  /// that nobody has.
  struct pair {
    pair(network& net, boot near, ip_port from, machine* far, ip_port to);
    std::array<std::unique_ptr<tcp_end>, 2> ends;
  };

  /// Sends a SYN, and gives the end that did.
  static std::shared_ptr<tcp_end> open(network& net, boot near, ip_port from, ip_port to) {
    const auto both = std::make_shared<pair>(net, near, from, net.route(*near.host, to), to);
    for (const std::unique_ptr<tcp_end>& each : both->ends) each->wire_.set_owner(both);
    tcp_end& client = *both->ends[0];
    client.note("connects to ");
    client.wire_.send({segment::syn});
    return {both, &client};
  }

  [[nodiscard]] ip_port address() const noexcept { return address_; }
  [[nodiscard]] tcp_end& peer() const noexcept { return *peer_; }
  [[nodiscard]] machine* host() const noexcept { return owner_.host; }

  /// As a second call of `connect` would end.
  int finish_connect() noexcept {
    if (state_ == state::opening) return refuse_with(EALREADY);
    return was_open_ ? 0 : refuse_with(error_ != 0 ? std::exchange(error_, 0) : ECONNABORTED);
  }

  ssize_t write(std::string_view bytes) {
    if (error_ != 0) return refuse_with(std::exchange(error_, 0));
    if (is_gone() || is_shut_down_) return refuse_with(EPIPE);
    if (unsent_size_ >= buffer_size) return refuse_with(EAGAIN);
    if (bytes.starts_with("\x16\x03")) is_tls_ = peer_->is_tls_ = true;
    // TLS's signatures and tickets vary in length, so neither that nor its bytes may steer a run.
    bytes = bytes.substr(0, is_tls_ ? buffer_size : buffer_size - unsent_size_);
    is_tls_ ? note("sends TLS records to ") : note("sends ", payload{bytes}, " to ");
    unsent_.emplace_back(bytes);
    unsent_size_ += bytes.size();
    transmit();
    return static_cast<ssize_t>(bytes.size());
  }

  ssize_t read(mutable_bytes into) {
    if (inbox_.empty()) {
      if (error_ != 0 && !has_fin_) return refuse_with(std::exchange(error_, 0));
      return has_fin_ || is_gone() ? 0 : refuse_with(EAGAIN);
    }
    const std::size_t count = inbox_.view().copy(into.data(), std::min(into.size(), next_read()));
    inbox_.consume(count);
    if (inbox_.empty()) inbox_ = {};
    if (!is_tls_) note("reads ", count, " bytes from ");
    const std::size_t of_handshake = std::min(count, unread_handshake_);
    unread_handshake_ -= of_handshake;
    read_lately_ += count - of_handshake;
    if (read_lately_ >= buffer_size / 4 && !is_gone())
      wire_.send({.type = segment::window, .freed = std::exchange(read_lately_, 0)});
    return static_cast<ssize_t>(count);
  }

  int shut_down() {
    if (is_gone() || (is_shut_down_ && has_fin_)) return refuse_with(ENOTCONN);
    if (!std::exchange(is_shut_down_, true)) note("ends its output to ");
    transmit();
    return 0;
  }

  /// The socket has been closed. With `resets`, what is unsent is dropped.
  void close(bool resets) {
    socket = nullptr;
    is_closed_ = true;
    if (state_ == state::opening) state_ = state::gone;
    if (is_gone()) return;
    resets || !inbox_.empty() ? reset() : static_cast<void>(shut_down());
  }

  [[nodiscard]] short poll() const noexcept {
    const bool readable = !inbox_.empty() || has_fin_ || is_gone();
    const bool writable = is_gone() || (state_ == state::open && unsent_size_ < buffer_size);
    return static_cast<short>((readable ? POLLIN : 0) | (writable ? POLLOUT : 0) |
                              (is_gone() ? POLLHUP : 0) | (error_ != 0 ? POLLERR : 0));
  }

  /// As if something on the path had sent this end a reset.
  void reset_from_outside() {
    if (state_ == state::open && !is_gone()) fail(has_fin_ ? EPIPE : ECONNRESET);
  }

  /// A link or a host has changed: sends again what is stuck, and looks for a vanished peer.
  void on_network_change() {
    wire_.retry();
    if (state_ == state::open && !is_gone() && !is_closed_ && is_peer_lost()) probe_later();
  }

  /// Null until it is accepted, and once it is closed.
  ip_socket_model* socket = nullptr;

 private:
  enum class state : std::uint8_t { opening, open, gone };

  /// Of each end's send buffer, and again of its window.
  static constexpr std::size_t buffer_size = std::size_t{64} << 10;
  /// Less than the smallest encrypted record, so that no length decides where TLS is split.
  static constexpr std::size_t within_any_record = 16;

  tcp_end(network& net, boot owner, ip_port address, machine* far)
      : net_(net), owner_(owner), address_(address), wire_(net, *this, owner.host, far) {}

  void note(const auto&... parts) {
    const machine* const far = peer_->owner_.host;
    net_.time.note(owner_.host->name, "port ", address_.port, " ", parts...,
                   far != nullptr ? std::string_view(far->name) : "nowhere", ":",
                   peer_->address_.port);
  }

  [[nodiscard]] bool has_crashed() const noexcept override { return !owner_.is_current(); }
  [[nodiscard]] bool is_gone() const noexcept { return state_ == state::gone || has_crashed(); }
  [[nodiscard]] bool is_peer_lost() const {
    return peer_->is_gone() || !net_.reaches(*owner_.host, peer_->owner_.host);
  }

  std::size_t next_read() {
    sim::random_source& luck = net_.time.luck;
    if (!luck.chance(net_.between(*peer_->owner_.host, *owner_.host).options.split_reads))
      return inbox_.size();
    // With under two bytes, a relay's next connection would not be known for TLS.
    return is_tls_ ? 2 + luck.below(within_any_record - 1) : 1 + luck.below(inbox_.size());
  }

  void wake() const noexcept {
    if (socket != nullptr) socket->wake();
  }

  // TLS's handshake takes no room in the window, since its length varies. So does that of the
  // session tickets, which go with the first write after it. A relay may send either in pieces.
  [[nodiscard]] bool take_as_handshake(std::string_view bytes) noexcept {
    if (!is_tls_ || is_past_handshake_) return false;
    const bool is_first = !is_answered_ && sent_ < buffer_size / 4;
    const bool is_flight = bytes.starts_with("\x14\x03") || bytes.starts_with("\x16\x03");
    is_past_handshake_ = !is_first && !is_flight && bytes.size() > within_any_record;
    return true;
  }

  void transmit() {
    for (; !unsent_.empty() && window_used_ < buffer_size; unsent_.pop_front()) {
      unsent_size_ -= unsent_.front().size();
      (take_as_handshake(unsent_.front()) ? peer_->unread_handshake_ : window_used_) +=
          unsent_.front().size();
      sent_ += unsent_.front().size();
      wire_.send({.type = segment::data, .bytes = std::move(unsent_.front())});
    }
    if (is_shut_down_ && unsent_.empty() && !std::exchange(has_sent_fin_, true))
      wire_.send({segment::fin});
  }

  void reset() {
    note("resets ");
    state_ = state::gone;
    wire_.send({segment::reset});
  }

  void fail(int number) {
    note(number == ETIMEDOUT ? "times out on " : "is reset by ");
    state_ = state::gone;
    error_ = number;
    wake();
  }

  void on_timeout() override {
    if (is_gone()) return;
    fail(ETIMEDOUT);
    peer_->on_network_change();
  }

  // TCP keep-alive, with rondo's default times.
  void probe_later() {
    if (std::exchange(is_probing_, true)) return;
    net_.time.at(net_.time.now() + std::chrono::seconds(60), [this, alive = wire_.owner()] {
      is_probing_ = false;
      const bool is_wanted = socket == nullptr || socket->option(SO_KEEPALIVE) != 0;
      if (is_wanted && !is_gone() && !is_closed_ && wire_.is_idle() && is_peer_lost())
        wire_.send({segment::probe});
    });
  }

  [[nodiscard]] tcp_acceptor* find_listener() const noexcept {
    auto* const found =
        dynamic_cast<tcp_acceptor*>(ip_socket_model::find(*owner_.host, SOCK_STREAM, address_));
    return found != nullptr && found->is_listening() ? found : nullptr;
  }

  void on_delivery(segment& arrived) override { peer_->receive(arrived); }

  void receive(segment& arrived) {
    if (arrived.type == segment::syn) owner_.crashes = owner_.host->crashes;
    if (is_gone()) {
      if (arrived.type != segment::reset) wire_.send({segment::reset});
      return;
    }
    switch (arrived.type) {
      case segment::syn:
        return find_listener() != nullptr ? wire_.send({segment::syn_ack}) : reset();
      case segment::syn_ack: return establish();
      case segment::ack: return join_backlog();
      case segment::reset: return fail(!was_open_ ? ECONNREFUSED : has_fin_ ? EPIPE : ECONNRESET);
      case segment::data:
        is_answered_ = sent_ > 0;
        is_closed_ ? reset() : inbox_.append(arrived.bytes);
        break;
      case segment::window: window_used_ -= arrived.freed; break;
      case segment::fin: has_fin_ = true; break;
      case segment::probe: break;
    }
    if (!is_gone()) transmit();
    wake();
  }

  void establish() {
    state_ = state::open;
    was_open_ = true;
    wire_.send({segment::ack});
    wake();
    on_network_change();
  }

  void join_backlog() {
    tcp_acceptor* const listener = find_listener();
    if (listener == nullptr) return reset();
    state_ = state::open;
    was_open_ = true;
    listener->enqueue({wire_.owner(), this});
    on_network_change();
  }

  network& net_;
  boot owner_;
  ip_port address_;
  tcp_end* peer_ = nullptr;
  tcp_wire wire_;
  state state_ = state::opening;
  /// The `errno` that the next call gets.
  int error_ = 0;
  std::deque<std::string> unsent_;
  std::size_t unsent_size_ = 0;
  /// Bytes that were sent, and that the peer has not yet said it has read.
  std::size_t window_used_ = 0;
  buffer inbox_;
  std::size_t read_lately_ = 0;
  std::size_t unread_handshake_ = 0;
  std::size_t sent_ = 0;
  /// Whether bytes have come since it first sent some.
  bool is_answered_ = false;
  bool was_open_ = false;
  bool is_shut_down_ = false;
  bool has_sent_fin_ = false;
  bool has_fin_ = false;
  bool is_closed_ = false;
  bool is_probing_ = false;
  bool is_tls_ = false;
  bool is_past_handshake_ = false;
};

inline tcp_end::pair::pair(network& net, boot near, ip_port from, machine* far, ip_port to)
    : ends{std::unique_ptr<tcp_end>(new tcp_end(net, near, from, far)),
           std::unique_ptr<tcp_end>(new tcp_end(net, {far, 0}, to, near.host))} {
  ends[0]->peer_ = ends[1].get();
  ends[1]->peer_ = ends[0].get();
}

}  // namespace rondo::detail
