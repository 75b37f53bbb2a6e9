#pragma once

#include <strings.h>

#include <chrono>
#include <memory>
#include <rondo/base/simulator.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/sim/hosted_loop.hpp>
#include <rondo/sim/tcp_model.hpp>
#include <rondo/sim/udp_model.hpp>
#include <string>
#include <utility>

namespace rondo::detail {

inline socket_address address_of_machine(const machine& host, std::uint16_t port = 0) noexcept {
  const sockaddr_in four{AF_INET, htons(port), {htonl(host.ip)}, {}};
  return {reinterpret_cast<const sockaddr*>(&four), sizeof four};
}

/// What stands in for the operating system on a world's thread, for as long as it lives.
class simulated_system final : public simulator {
 public:
  explicit simulated_system(const sim::options& given)
      : time(given), net(time, given.link), program_luck(hash_bytes("program", given.seed)) {
    if (thread_scheduler != nullptr || thread_simulator != nullptr)
      throw usage_error("rondo: a simulation makes its own loops, so call it outside any other");
    reserve_standard_descriptors();
    thread_simulator = this;
    thread_blocks.open();
  }
  simulated_system(simulated_system&&) = delete;
  ~simulated_system() {
    thread_simulator = nullptr;
    thread_blocks.close();
  }

  /// Adds an event in the name of the running host.
  void note(std::string_view text) { time.note(current->identity.host->name, text); }

  /// For after a link or a host has changed.
  void retry_traffic() {
    connections.for_each_end([](tcp_end& end) { end.on_network_change(); });
    datagrams_.retry();
  }

  timeline time;
  network net;
  tcp_registry connections;
  socket_table sockets;
  scratch_folder scratch;
  /// Apart from the world's own, so that a program which draws one more number keeps its faults.
  sim::random_source program_luck;
  /// The process whose code is running.
  hosted_loop* current = nullptr;
  /// Hosts are being unwound for good, and no more may start.
  bool is_ending = false;

 private:
  int socket(int family, int type) noexcept override {
    if (type == SOCK_DGRAM)
      return sockets.add(std::make_shared<udp_model>(net, current->identity, family, datagrams_));
    return sockets.add(
        std::make_shared<tcp_model>(net, current->identity, family, sockets, connections));
  }
  simulated_socket* find_socket(int fd) noexcept override { return sockets.find(fd); }
  void on_duplicate(int fd, int copy) override { sockets.duplicate(fd, copy); }
  void on_close(int fd) noexcept override {
    const int number = errno;
    sockets.remove(fd);
    errno = number;
  }

  std::string address_of(const std::string& name) override {
    const std::string bare = name.ends_with('.') ? name.substr(0, name.size() - 1) : name;
    for (const machine& each : net.machines())
      if (::strcasecmp(each.name.c_str(), bare.c_str()) == 0)
        return address_of_machine(each).host();
    return ::strcasecmp(bare.c_str(), "localhost") == 0 ? "127.0.0.1" : "";
  }
  std::string name_of(const std::string& address) override {
    for (const machine& each : net.machines())
      if (address_of_machine(each).host() == address) return each.name;
    return address == "127.0.0.1" || address == "::1" ? "localhost" : "";
  }

  void submit(work& job, const std::string& pool, bool keeps_order) override {
    current->io().submit(job, pool, keeps_order);
  }
  bool withdraw(work& job) noexcept override { return current->io().withdraw(job); }

  std::string real_path(const std::string& name, last_link links) override {
    return current->files->real_path(name, links);
  }
  std::string host_path(const std::string& real) override {
    return current->files->host_path(real);
  }
  void on_create(const std::string& real) override { current->files->on_create(real); }
  ssize_t pwrite(int fd, const void* bytes, std::size_t size, off_t offset) override {
    return current->files->pwrite(fd, {static_cast<const char*>(bytes), size},
                                  static_cast<std::uint64_t>(offset));
  }
  int ftruncate(int fd, off_t size) override { return current->files->ftruncate(fd, size); }
  int fsync(int fd) override { return current->files->fsync(fd); }
  void disguise(struct statx& status) noexcept override { current->files->disguise(status); }
  std::pair<std::uint64_t, std::uint64_t> space() override {
    return {current->files->options().capacity, current->files->free_space()};
  }

  std::time_t unix_time() noexcept override { return time.wall_time() / std::chrono::seconds(1); }
  void fill_random(mutable_bytes into) noexcept override {
    for (std::size_t at = 0; at < into.size(); ++at)
      into.data()[at] = static_cast<char>(program_luck());
  }

  udp_carrier datagrams_{net};
};

}  // namespace rondo::detail
