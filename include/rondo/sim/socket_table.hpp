#pragma once

#include <sys/eventfd.h>

#include <memory>
#include <rondo/base/unique_fd.hpp>
#include <rondo/sim/socket_model.hpp>
#include <unordered_map>
#include <utility>

namespace rondo::detail {

/// Which descriptors are simulated sockets. Each is really an eventfd, which reserves the number
/// and makes any socket call that bypasses rondo fail. A socket closes with its last descriptor.
class socket_table {
 public:
  /// Gives a new descriptor, or -1 with `errno`.
  int add(std::shared_ptr<ip_socket_model> socket) {
    unique_fd placeholder = own_new_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (placeholder) sockets_[placeholder.get()] = std::move(socket);
    return placeholder.release();
  }

  [[nodiscard]] ip_socket_model* find(int fd) const noexcept {
    const auto found = sockets_.find(fd);
    return found != sockets_.end() ? found->second.get() : nullptr;
  }

  void duplicate(int fd, int copy) {
    if (ip_socket_model* const socket = find(fd)) sockets_[copy] = socket->shared_from_this();
  }

  void remove(int fd) noexcept { sockets_.erase(fd); }

 private:
  std::unordered_map<int, std::shared_ptr<ip_socket_model>> sockets_;
};

}  // namespace rondo::detail
