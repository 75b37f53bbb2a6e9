#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <cstdio>
#include <rondo/net/socket_address.hpp>
#include <rondo/net/tcp_listener.hpp>
#include <rondo/os/service.hpp>

#include "command_line.hpp"

namespace example {

/// Takes `--host` and `--port`.
inline rondo::endpoint listen_address(command_line& arguments, std::uint16_t default_port) {
  const std::string host = arguments.option("--host").value_or("127.0.0.1");
  return {host, arguments.number("--port", default_port)};
}

/// The usual soft limit of 1,024 descriptors is too few for a server.
inline void raise_descriptor_limit() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

inline void announce(const rondo::socket_address& address) {
  std::printf("listening on %s\n", address.to_string().c_str());
  std::fflush(stdout);
}

/// Takes the socket that systemd passed, if there is one, and otherwise binds.
inline rondo::tcp_listener open_listener(const rondo::endpoint& address) {
  raise_descriptor_limit();
  auto passed = rondo::take_activated_sockets();
  if (passed.empty()) return rondo::tcp_listener::bind(address.host, address.port);
  return rondo::tcp_listener::adopt(std::move(passed.front().descriptor));
}

/// The same, and says where.
inline rondo::tcp_listener listen(const rondo::endpoint& address) {
  auto listener = open_listener(address);
  announce(listener.local_address());
  return listener;
}

}  // namespace example
