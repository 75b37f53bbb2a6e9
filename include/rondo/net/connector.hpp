#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <rondo/base/callable.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/net/unix_address.hpp>
#include <rondo/net/unix_stream.hpp>
#include <string>
#include <type_traits>
#include <utility>

namespace rondo {

/// Where a client wants to go.
struct origin {
  /// A name or an address, without brackets.
  std::string host;
  std::uint16_t port = 0;
  /// Whether the connection is for TLS.
  bool is_secure = false;
  /// The protocols to offer over TLS, with commas between, in place of the context's own.
  std::string alpn{};
};

/// Takes an `origin`, and gives an awaitable of a stream of any type.
template <class F>
concept connect_function =
    async_invocable<F&, const origin&> &&
    std::convertible_to<await_result_t<std::invoke_result_t<F&, const origin&>>, any_stream>;

/// A way to reach origins: any `connect_function`. Copies share it.
class connector {
 public:
  template <class F>
    requires(!std::same_as<F, connector>) && connect_function<F>
  connector(F function)
      : function_(erased::make([function = std::move(function)](const origin& to) mutable {
          return as_any_stream(async_invoke(function, to));
        })) {}

  /// For a function that puts TLS on the connections to secure origins. A client sends a secure
  /// origin's requests through no other kind.
  template <connect_function F>
  [[nodiscard]] static connector with_tls(F function) {
    connector made(std::move(function));
    made.has_tls_ = true;
    return made;
  }

  [[nodiscard]] bool has_tls() const noexcept { return has_tls_; }

  task<any_stream> operator()(origin to) const { return connect(function_, std::move(to)); }

 private:
  using erased = detail::callable<task<any_stream>, const origin&>;

  template <result_value Stream>
  static task<any_stream> as_any_stream(task<Stream> connecting) {
    Stream connected = co_await connecting;
    co_return any_stream(std::move(connected));
  }

  static task<any_stream> connect(std::shared_ptr<erased> function, origin to) {
    co_return co_await (*function)(to);
  }

  std::shared_ptr<erased> function_;
  bool has_tls_ = false;
};

// These are templates, so that only programs that use them pay for compiling them.

/// Connects to the origin itself.
template <std::same_as<connect_options> Options = connect_options>
[[nodiscard]] connector tcp_connector(Options options = {}) {
  using stream_type = std::conditional_t<true, tcp_stream, Options>;
  return [options](const origin& to) { return stream_type::connect(to.host, to.port, options); };
}

/// Connects to a Unix socket, whatever the origin.
template <std::convertible_to<unix_address> Address>
[[nodiscard]] connector unix_connector(const Address& address) {
  return [socket = unix_address(address)](const origin& /*to*/) {
    return unix_stream::connect(socket);
  };
}

}  // namespace rondo
