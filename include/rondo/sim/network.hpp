#pragma once

#include <netinet/in.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <rondo/sim/options.hpp>
#include <rondo/sim/timeline.hpp>
#include <string>
#include <utility>

namespace rondo::detail {

class ip_socket_model;

/// An IPv4 address and a port, in host order.
struct ip_port {
  [[nodiscard]] bool is_loopback() const noexcept { return ip >> 24 == IN_LOOPBACKNET; }
  bool operator==(const ip_port&) const = default;

  std::uint32_t ip = INADDR_ANY;
  std::uint16_t port = 0;
};

/// A host as the network sees it.
struct machine {
  std::string name;
  std::uint32_t ip = 0;
  bool is_up = true;
  /// How often it has crashed. A socket from before a crash is unknown to its kernel.
  unsigned crashes = 0;
  std::uint16_t next_port = 0;
  /// By socket type and port.
  std::multimap<std::pair<int, std::uint16_t>, ip_socket_model*> bound;
};

/// The way from one machine to another. The way back is a link of its own.
struct link {
  sim::link_options options;
  bool is_cut = false;
  bool is_held = false;
};

/// The machines of a world, and the links between them.
class network {
 public:
  network(timeline& shared, const sim::link_options& usual) noexcept
      : time(shared), usual_(usual) {}

  machine& add(std::string name) {
    machine& added = machines_.emplace_back();
    added.name = std::move(name);
    added.ip = first_ip + static_cast<std::uint32_t>(machines_.size() - 1);
    return added;
  }

  /// The machine that `from` reaches at that address; null for none.
  [[nodiscard]] machine* route(machine& from, ip_port to) noexcept {
    if (to.is_loopback() || to.ip == INADDR_ANY) return &from;
    return to.ip - first_ip < machines_.size() ? &machines_[to.ip - first_ip] : nullptr;
  }

  [[nodiscard]] std::deque<machine>& machines() noexcept { return machines_; }

  [[nodiscard]] link& between(const machine& from, const machine& to) {
    return links_.try_emplace({from.ip, to.ip}, link{&from == &to ? loopback() : usual_})
        .first->second;
  }

  /// Whether a packet would get there, now or when the link is released.
  [[nodiscard]] bool reaches(const machine& from, const machine* to) {
    return to != nullptr && to->is_up && !between(from, *to).is_cut;
  }

  /// Mends every link that is cut.
  void heal() noexcept {
    for (auto& [ends, each] : links_) each.is_cut = false;
  }

  timeline& time;

 private:
  /// 10.0.0.1
  static constexpr std::uint32_t first_ip = 0x0a00'0001;

  [[nodiscard]] sim::link_options loopback() const noexcept {
    constexpr std::chrono::microseconds brief{10};
    return {.latency = brief, .jitter = brief, .split_reads = usual_.split_reads};
  }

  sim::link_options usual_;
  std::deque<machine> machines_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, link> links_;
};

}  // namespace rondo::detail
