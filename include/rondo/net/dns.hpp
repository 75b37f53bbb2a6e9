#pragma once

#include <netdb.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <functional>
#include <memory>
#include <mutex>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/net/socket_address.hpp>
#include <rondo/pool/thread_pool.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace rondo {

/// Turns a host name into addresses, best first. Their ports are ignored.
using resolver = std::function<task<std::vector<socket_address>>(std::string host)>;

namespace detail {

class dns_error_category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "dns"; }
  [[nodiscard]] std::string message(int value) const override { return ::gai_strerror(value); }
};

[[gnu::visibility("default")]] inline const dns_error_category dns_category_instance;

[[noreturn, gnu::cold]] inline void throw_dns_error(int code, const std::string& what) {
  if (code == EAI_SYSTEM) throw_errno(errno, what);
  throw error(code, dns_category_instance, what);
}

/// Lookups can take seconds and cannot be stopped, so they have threads of their own.
[[gnu::visibility("default")]] inline const thread_pool& dns_pool() {
  static const thread_pool pool("rondo-dns", 16);
  return pool;
}

/// Blocks.
inline std::vector<socket_address> look_up_host(const std::string& host) {
  if (host.find('\0') != std::string::npos) throw_errno(EINVAL, "resolve a name with a NUL in it");
  if (thread_simulator != nullptr) {
    const auto known = socket_address::parse(thread_simulator->address_of(host), 0);
    if (!known) throw_dns_error(EAI_NONAME, "resolve " + host);
    return {*known};
  }
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), nullptr, &hints, &first))
    throw_dns_error(code, "resolve " + host);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(first, &::freeaddrinfo);
  std::vector<socket_address> found;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    const socket_address address(each->ai_addr, each->ai_addrlen);
    if (std::find(found.begin(), found.end(), address) == found.end()) found.push_back(address);
  }
  return found;
}

/// Blocks.
inline std::string look_up_address(const socket_address& address) {
  if (thread_simulator != nullptr) {
    std::string known = thread_simulator->name_of(address.host());
    if (known.empty()) throw_dns_error(EAI_NONAME, "find the name of " + address.host());
    return known;
  }
  std::array<char, NI_MAXHOST> name{};
  if (const int code = ::getnameinfo(address.data(), address.size(), name.data(), name.size(),
                                     nullptr, 0, NI_NAMEREQD))
    throw_dns_error(code, "find the name of " + address.host());
  return name.data();
}

/// Blocks, unless `host` is numeric. Of a name's addresses it prefers IPv4, which every machine
/// can bind.
inline socket_address address_to_bind(std::string_view host, std::uint16_t port) {
  if (const auto numeric = socket_address::parse(host, port)) return *numeric;
  std::vector<socket_address> found = look_up_host(std::string(host));
  const auto ipv4 = std::ranges::find(found, AF_INET, &socket_address::family);
  socket_address chosen = ipv4 != found.end() ? *ipv4 : found.front();
  chosen.set_port(port);
  return chosen;
}

struct resolver_slot {
  std::mutex mutex;
  std::shared_ptr<const resolver> current;
};

[[gnu::visibility("default")]] inline constinit resolver_slot installed_resolver;

inline std::shared_ptr<const resolver> current_resolver() {
  const std::lock_guard guard(installed_resolver.mutex);
  return installed_resolver.current;
}

template <class Lookup>
task<std::vector<socket_address>> look_up_on_pool(Lookup look_up, std::string host) {
  auto lookup = dns_pool().run_abandonable(look_up, std::move(host));
  co_return co_await lookup;
}

}  // namespace detail

/// The category of `getaddrinfo`'s codes, such as `EAI_NONAME`.
[[nodiscard]] inline const std::error_category& dns_category() noexcept {
  return detail::dns_category_instance;
}

/// Replaces the resolver for the whole process; an empty one restores `getaddrinfo`. Any loop's
/// thread may call it.
inline void set_resolver(resolver replacement) {
  auto shared = replacement ? std::make_shared<const resolver>(std::move(replacement)) : nullptr;
  const std::lock_guard guard(detail::installed_resolver.mutex);
  detail::installed_resolver.current.swap(shared);
}

/// Makes a resolver of a function that blocks. Copies of it run on the lookup threads, and are
/// left behind when a lookup is cancelled.
template <std::invocable<std::string> Lookup>
[[nodiscard]] resolver blocking_resolver(Lookup look_up) {
  return [look_up](std::string host) { return detail::look_up_on_pool(look_up, std::move(host)); };
}

/// Gives at least one address for `host`, best first, each with `port`. A numeric host needs no
/// lookup. Cancelling ends the await at once.
inline task<std::vector<socket_address>> resolve(std::string host, std::uint16_t port = 0) {
  std::vector<socket_address> found;
  if (const auto numeric = socket_address::parse(host, port))
    found.push_back(*numeric);
  else if (const auto custom = detail::current_resolver())
    found = co_await (*custom)(host);
  else
    found = co_await detail::look_up_on_pool(&detail::look_up_host, host);
  if (found.empty()) detail::throw_dns_error(EAI_NONAME, "resolve " + host);
  for (socket_address& each : found) each.set_port(port);
  co_return found;
}

/// Gives the host name of `address`, by `getnameinfo`. Cancelling ends the await at once.
inline task<std::string> reverse_resolve(socket_address address) {
  auto lookup = detail::dns_pool().run_abandonable(&detail::look_up_address, address);
  co_return co_await lookup;
}

}  // namespace rondo
