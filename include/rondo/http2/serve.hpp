#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <concepts>
#include <memory>
#include <optional>
#include <rondo/http2/server_connection.hpp>
#include <string_view>
#include <utility>

namespace rondo::http2 {

/// For a `tls::server_context`, so that clients learn that both versions are served.
inline constexpr std::string_view alpn = "h2,http/1.1,http/1.0";

struct server_options {
  http::server_options http{};
  http2::limits limits{};
};
static_assert(std::is_trivially_copyable_v<server_options>);

namespace internal {

class server_protocol final : public wire::server_protocol {
 public:
  explicit server_protocol(const limits& given) : limits_(given) {
    // Until it has the settings, a client may fill the protocol's default window.
    if (given.stream_window < NGHTTP2_INITIAL_WINDOW_SIZE || given.stream_window > 1 << 30)
      throw usage_error("rondo: stream_window must be from 64 KiB to 1 GiB");
    if (given.max_streams == 0 || given.max_control_frames < 2)
      throw usage_error("rondo: max_streams must be at least 1, and max_control_frames at least 2");
    // Each handler may hold a file.
    rlimit descriptors{};
    ::getrlimit(RLIMIT_NOFILE, &descriptors);
    load_.most = std::min<std::size_t>(given.max_total_streams, descriptors.rlim_cur / 2);
  }

  // Every request line of HTTP/1 has a slash. A first line without one can only be a faulty
  // preface, which is to end the connection (RFC 9113 3.4).
  [[nodiscard]] std::optional<bool> claims(const any_stream& peer,
                                           std::string_view first) const override {
    constexpr std::string_view preface = "PRI * HTTP/2";
    if (!peer.alpn().empty()) return peer.alpn() == "h2";
    if (first.starts_with(preface)) return true;
    if (preface.starts_with(first)) return std::nullopt;
    const std::size_t found = first.find_first_of("/\n", first.find_first_not_of("\r\n"));
    return found != std::string_view::npos && first[found] == '\n';
  }

  task<> serve(any_stream& peer, buffer first, wire::service& shared) const override {
    return server_connection::serve(peer, std::move(first), shared, limits_, load_);
  }

 private:
  limits limits_;
  mutable server_load load_;
};

}  // namespace internal

/// `http::serve`, which also speaks HTTP/2: to a client that begins with its preface, or that has
/// chosen `h2` on a `tls::listener`.
template <listener Listener, class F, class... Args>
task<> serve(Listener& listening, server_options options, F&& function, Args&&... args) {
  refuse_temporary_closure<F, Args...>();
  return http::wire::serve_with(
      std::make_unique<internal::server_protocol>(options.limits), listening, options.http,
      http::handler::from(std::forward<F>(function), std::forward<Args>(args)...));
}

template <listener Listener, class F, class... Args>
  requires(!std::same_as<std::decay_t<F>, server_options>)
task<> serve(Listener& listening, F&& function, Args&&... args) {
  return http2::serve(listening, server_options{}, std::forward<F>(function),
                      std::forward<Args>(args)...);
}

}  // namespace rondo::http2
