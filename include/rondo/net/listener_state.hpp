#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <new>
#include <rondo/io/io_state.hpp>
#include <rondo/net/socket_address.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo::detail {

struct accepted_socket {
  unique_fd descriptor;
  peer_address peer{.storage = {}, .size = sizeof(sockaddr_storage)};
};

/// A listening socket, with what it owes to the connections in its backlog.
class listener_state final : public io_state {
 public:
  listener_state(unique_fd descriptor, std::string label) noexcept
      : io_state(std::move(descriptor), descriptor_kind::socket), name_(std::move(label)) {}

  [[nodiscard]] std::string name() const override { return name_; }

  /// A connection copies its listener's options when it arrives, so the `queued` that are there
  /// already get this one as they are accepted.
  void pass_on_option(int level, int name, int value, std::size_t queued) {
    if (queued == 0) return;
    late_options_.push_back({level, name, value});
    late_connections_ = queued;
  }

  /// Takes what accept returned. Invalid, with `errno` set, on failure.
  [[nodiscard]] unique_fd own_accepted(int accepted) noexcept {
    unique_fd socket = own_new_fd(accepted);
    if (!socket || late_connections_ == 0) return socket;
    for (const option& each : late_options_)
      ::setsockopt(socket.get(), each.level, each.name, &each.value, sizeof each.value);
    if (--late_connections_ == 0) late_options_.clear();
    return socket;
  }

  void close() noexcept {
    if (is_open() && !shared && owner() != nullptr && !owner()->forked) take_backlog();
    io_state::close();
  }

  /// Of a TCP listener.
  socket_address address;
  /// The kernel resets the connections that wait at a listener when it is closed. So that a
  /// draining server answers them, `close` first accepts up to this many into `leftovers`.
  std::size_t max_leftovers = 0;
  std::vector<accepted_socket> leftovers;

 private:
  struct option {
    int level;
    int name;
    int value;
  };

  void take_backlog() noexcept {
    while (leftovers.size() < max_leftovers) {
      accepted_socket next;
      auto* const peer = reinterpret_cast<sockaddr*>(&next.peer.storage);
      next.descriptor = own_accepted(::accept4(fd.get(), peer, &next.peer.size, accept_flags));
      if (!next.descriptor && (errno == ECONNABORTED || errno == EINTR)) continue;
      if (!next.descriptor) return;
      try {
        leftovers.push_back(std::move(next));
      } catch (const std::bad_alloc&) {
        return;
      }
    }
  }

  std::string name_;
  std::vector<option> late_options_;
  std::size_t late_connections_ = 0;
};

}  // namespace rondo::detail
