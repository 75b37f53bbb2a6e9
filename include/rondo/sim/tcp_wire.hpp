#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <rondo/sim/network.hpp>
#include <string>
#include <utility>

namespace rondo::detail {

struct segment {
  enum kind : std::uint8_t { syn, syn_ack, ack, data, window, fin, probe, reset };

  kind type;
  std::string bytes{};
  /// Of a `window`: how much the sender of this has read.
  std::size_t freed = 0;
  time_point due{};
};

/// Carries one end's segments to the other, in order. It stands for TCP's retransmission: a segment
/// that cannot get through is stuck, with all behind it, until it can or the sender gives up.
class tcp_wire {
 public:
  /// The end that sends.
  class terminal {
   public:
    virtual void on_delivery(segment& arrived) = 0;
    virtual void on_timeout() = 0;
    [[nodiscard]] virtual bool has_crashed() const noexcept = 0;

   protected:
    ~terminal() = default;
  };

  tcp_wire(network& net, terminal& sender, machine* from, machine* to)
      : net_(net), sender_(sender), from_(from), to_(to) {}

  /// What is on its way keeps `owner` alive, which must hold this.
  void set_owner(std::weak_ptr<void> owner) noexcept { owner_ = std::move(owner); }
  [[nodiscard]] std::shared_ptr<void> owner() const noexcept { return owner_.lock(); }

  [[nodiscard]] bool is_idle() const noexcept { return queue_.empty(); }

  void send(segment next) {
    const sim::link_options& path = net_.between(*from_, to_ != nullptr ? *to_ : *from_).options;
    next.due = net_.time.after(path.latency, path.jitter);
    for (int losses = 0; losses < max_losses && net_.time.luck.chance(path.loss); ++losses)
      next.due += least_retransmission * (1 << losses);
    queue_.push_back(std::move(next));
    if (queue_.size() == 1) deliver_at(queue_.front().due);
  }

  /// For when a link or a host has changed.
  void retry() {
    if (state_ == state::moving) return;
    if (state_ == state::held) return deliver_at(net_.time.now());
    if (!net_.reaches(*from_, to_)) return;
    // The sender's pauses have been doubling, so the next try may be as far off as the first was.
    const duration pause = std::clamp<duration>(net_.time.now() - stuck_since_,
                                                least_retransmission, longest_retransmission);
    is_retransmitting_ = true;
    deliver_at(net_.time.after({}, pause));
  }

 private:
  enum class state : std::uint8_t { moving, held, stuck };

  static constexpr int max_losses = 8;
  static constexpr std::chrono::milliseconds least_retransmission{200};
  static constexpr std::chrono::seconds longest_retransmission{120};

  /// How long Linux tries by default. For a probe it is rondo's keep-alive setting.
  static duration patience_for(segment::kind type) noexcept {
    if (type == segment::syn || type == segment::syn_ack) return std::chrono::seconds(127);
    return std::chrono::seconds(type == segment::probe ? 60 : 924);
  }

  void deliver_at(time_point due) {
    state_ = state::moving;
    net_.time.at(due, [this, alive = owner(), turn = ++turns_] {
      if (turn == turns_) deliver();
    });
  }

  void deliver() {
    if (is_retransmitting_ && sender_.has_crashed())
      std::erase_if(queue_, [](const segment& each) { return each.type != segment::reset; });
    while (!queue_.empty()) {
      if (queue_.front().due > net_.time.now()) return deliver_at(queue_.front().due);
      if (!net_.reaches(*from_, to_)) return get_stuck();
      if (net_.between(*from_, *to_).is_held) {
        state_ = state::held;
        // Both sockets may be closed by now, and then nothing else owns what is held.
        return net_.time.at(time_point::max(), [alive = owner()] {});
      }
      is_retransmitting_ = false;
      segment next = std::move(queue_.front());
      queue_.pop_front();
      sender_.on_delivery(next);
    }
  }

  void get_stuck() {
    state_ = state::stuck;
    if (!is_retransmitting_) stuck_since_ = net_.time.now();
    const time_point end = stuck_since_ + patience_for(queue_.front().type);
    net_.time.at(end, [this, alive = owner(), turn = ++turns_] {
      if (turn != turns_) return;
      queue_.clear();
      state_ = state::moving;
      is_retransmitting_ = false;
      sender_.on_timeout();
    });
  }

  network& net_;
  terminal& sender_;
  machine* from_;
  machine* to_;
  std::weak_ptr<void> owner_;
  std::deque<segment> queue_;
  state state_ = state::moving;
  bool is_retransmitting_ = false;
  time_point stuck_since_;
  /// Only the action that was scheduled last counts.
  std::uint64_t turns_ = 0;
};

}  // namespace rondo::detail
