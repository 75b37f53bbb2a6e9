#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <ctime>
#include <rondo/base/simulator.hpp>

namespace rondo::detail {

/// A socket in a simulated world. Each call is that of the kernel, less the descriptor.
class simulated_socket {
 public:
  virtual int bind(const sockaddr* address, socklen_t size) = 0;
  virtual int listen(int backlog) = 0;
  virtual int accept4(sockaddr* peer, socklen_t* size, int flags) = 0;
  virtual int connect(const sockaddr* address, socklen_t size) = 0;
  virtual int shutdown(int how) = 0;
  virtual int getsockname(sockaddr* address, socklen_t* size) = 0;
  virtual int getpeername(sockaddr* address, socklen_t* size) = 0;
  virtual int setsockopt(int level, int name, const void* value, socklen_t size) = 0;
  virtual int getsockopt(int level, int name, void* value, socklen_t* size) = 0;
  virtual ssize_t send(const void* bytes, std::size_t size, int flags) = 0;
  virtual ssize_t recv(void* into, std::size_t size, int flags) = 0;
  virtual ssize_t sendmsg(const msghdr* message, int flags) = 0;
  virtual ssize_t recvmsg(msghdr* message, int flags) = 0;
  virtual int sendmmsg(mmsghdr* messages, unsigned count, int flags) = 0;
  virtual int recvmmsg(mmsghdr* messages, unsigned count, int flags, timespec* timeout) = 0;
  /// The `revents` of a poll for everything.
  [[nodiscard]] virtual short poll() const noexcept = 0;

 protected:
  ~simulated_socket() = default;
};

/// Null for a real descriptor.
inline simulated_socket* as_simulated(int fd) noexcept {
  if (thread_simulator == nullptr) [[likely]]
    return nullptr;
  return thread_simulator->find_socket(fd);
}

/// The system calls on IP sockets, which go to the kernel or to a simulated socket.
namespace sys {

template <auto Real, class Result, class... Parameters>
constexpr auto route(Result (simulated_socket::*simulated)(Parameters...)) noexcept {
  return [simulated](int fd, Parameters... arguments) noexcept -> Result {
    simulated_socket* const socket = as_simulated(fd);
    return socket != nullptr ? (socket->*simulated)(arguments...) : Real(fd, arguments...);
  };
}

inline constexpr auto bind = route<&::bind>(&simulated_socket::bind);
inline constexpr auto listen = route<&::listen>(&simulated_socket::listen);
inline constexpr auto accept4 = route<&::accept4>(&simulated_socket::accept4);
inline constexpr auto connect = route<&::connect>(&simulated_socket::connect);
inline constexpr auto shutdown = route<&::shutdown>(&simulated_socket::shutdown);
inline constexpr auto getsockname = route<&::getsockname>(&simulated_socket::getsockname);
inline constexpr auto getpeername = route<&::getpeername>(&simulated_socket::getpeername);
inline constexpr auto setsockopt = route<&::setsockopt>(&simulated_socket::setsockopt);
inline constexpr auto getsockopt = route<&::getsockopt>(&simulated_socket::getsockopt);
inline constexpr auto send = route<&::send>(&simulated_socket::send);
inline constexpr auto recv = route<&::recv>(&simulated_socket::recv);
inline constexpr auto sendmsg = route<&::sendmsg>(&simulated_socket::sendmsg);
inline constexpr auto recvmsg = route<&::recvmsg>(&simulated_socket::recvmsg);
inline constexpr auto sendmmsg = route<&::sendmmsg>(&simulated_socket::sendmmsg);
inline constexpr auto recvmmsg = route<&::recvmmsg>(&simulated_socket::recvmmsg);

}  // namespace sys

}  // namespace rondo::detail
