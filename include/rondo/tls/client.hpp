#pragma once

#include <arpa/inet.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <rondo/core/task.hpp>
#include <rondo/net/connector.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/tls/identity.hpp>
#include <rondo/tls/settings.hpp>
#include <rondo/tls/stream.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace rondo::tls {

struct client_options {
  /// The authorities to trust in place of the system's: a PEM file, PEM text, or both.
  std::optional<std::string_view> ca_file{};
  std::optional<std::string_view> ca_pem{};
  /// Protocols to offer, with commas between, such as `http/1.1`.
  std::string_view alpn{};
  version min_version = version::tls_1_2;
  delay handshake_timeout = std::chrono::seconds(10);
  /// Lets anyone on the path pose as the server.
  bool insecure_skip_verification = false;
  /// Whether a later connection to the same host and port resumes an earlier one's session. That is
  /// faster, but lets the server tell that both are from one client.
  bool resume_sessions = true;
};
static_assert(std::is_trivially_copyable_v<client_options>);

/// What a client's connections share. Making one blocks while it reads the trusted certificates,
/// so make it once; copies are cheap, and any thread may use them.
class client_context {
 public:
  explicit client_context(client_options options = {})
      : settings_(std::make_shared<internal::settings>(::TLS_client_method(), options.min_version,
                                                       options.alpn, options.handshake_timeout)) {
    SSL_CTX* const native = native_handle();
    if (!settings_->trust(options.ca_file, options.ca_pem))
      internal::require(::SSL_CTX_set_default_verify_paths(native) == 1, "find the system's roots");
    if (!options.insecure_skip_verification) ::SSL_CTX_set_verify(native, SSL_VERIFY_PEER, nullptr);
    internal::require(
        ::SSL_CTX_set_alpn_protos(native, settings_->alpn(), settings_->alpn_size()) == 0,
        "offer protocols");
    if (options.resume_sessions) {
      SSL_CTX_set_session_cache_mode(native, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
      ::SSL_CTX_sess_set_new_cb(native, keep_session);
    }
  }

  /// With a certificate for servers that ask for one.
  explicit client_context(identity own, client_options options = {}) : client_context(options) {
    identity_ = std::move(own);
  }

  /// For what the options do not cover. Change it only before it is first used.
  [[nodiscard]] SSL_CTX* native_handle() const noexcept { return settings_->native(); }

 private:
  template <rondo::stream Next>
  friend task<stream<Next>> connect(Next lower, std::string_view host,
                                    const client_context& context, std::string_view alpn);

  static int keep_session(SSL* connection, SSL_SESSION* session) noexcept {
    const internal::engine& owner = internal::engine::of(connection);
    owner.context().sessions.keep(owner.session_key, session);
    return 0;
  }

  template <rondo::stream Next>
  static task<stream<Next>> resume(stream<Next> fresh,
                                   std::shared_ptr<const internal::settings> shared) {
    const std::string key = internal::engine::of(fresh.native_handle()).session_key;
    try {
      co_return co_await internal::stream_maker::establish(std::move(fresh));
    } catch (const error& failure) {
      if (failure.code().category() != openssl_category()) throw;
      shared->sessions.stop_offering(key);
      throw internal::refused_session(failure);
    }
  }

  // The host is part of it, since a session vouches only for the name that was checked.
  template <rondo::stream Next>
  static std::string session_key(Next& lower, std::string_view host) {
    const tcp_stream* socket = nullptr;
    [[maybe_unused]] auto& lowest = rondo::lowest_layer(lower);
    if constexpr (std::same_as<decltype(lowest), tcp_stream&>) socket = &lowest;
    if constexpr (std::same_as<decltype(lowest), any_stream&>)
      socket = lowest.template layer<tcp_stream>();
    return std::to_string(socket != nullptr ? socket->peer_address().port() : 0)
        .append(" ")
        .append(host);
  }

  // A host as `tcp_stream::connect` takes it, spelled as a certificate would.
  static std::string to_certificate_name(std::string host) {
    if (const auto numeric = socket_address::parse(host, 0)) {
      const std::string address = numeric->host();
      return address.substr(0, address.find('%'));
    }
    // The resolver also takes short forms of IPv4, such as `127.1`.
    in_addr four{};
    if (host.find_first_of(std::string_view(" \t\r\n\v\f\0", 7)) == std::string::npos &&
        ::inet_aton(host.c_str(), &four) == 1) {
      std::array<char, INET_ADDRSTRLEN> text{};
      return ::inet_ntop(AF_INET, &four, text.data(), text.size());
    }
    if (host.ends_with('.')) host.pop_back();
    return host;
  }

  [[nodiscard]] internal::ssl_ptr make_connection(std::string host) const {
    host = to_certificate_name(std::move(host));
    // OpenSSL takes no name to mean no check, and a leading dot to mean any subdomain.
    if (host.empty() || host.front() == '.' || host.find('\0') != std::string::npos)
      throw error(make_error_code(std::errc::invalid_argument), "TLS needs the server's host name");
    internal::ssl_ptr ssl = settings_->make_connection();
    ::SSL_set_connect_state(ssl.get());
    ::SSL_set_hostflags(ssl.get(),
                        X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    X509_VERIFY_PARAM* const checks = ::SSL_get0_param(ssl.get());
    // An address is never sent as the server's name (RFC 6066 3).
    const bool named = ::X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) == 1 ||
                       (::X509_VERIFY_PARAM_set1_host(checks, host.data(), host.size()) == 1 &&
                        ::SSL_ctrl(ssl.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME,
                                   TLSEXT_NAMETYPE_host_name, host.data()) == 1);
    internal::require(named && (!identity_ || identity_->install(ssl.get())),
                      "begin a TLS connection to " + host);
    return ssl;
  }

  std::shared_ptr<const internal::settings> settings_;
  std::optional<identity> identity_;
};

/// Gives a `tls::stream` over `lower`, once the server has shown a trusted certificate for `host`,
/// which is a name or an address. `alpn`, unless it is empty, takes the place of the context's. A
/// failure or a cancellation closes `lower`.
template <rondo::stream Next>
task<stream<Next>> connect(Next lower, std::string_view host, const client_context& context,
                           std::string_view alpn) {
  using internal::stream_maker;
  stream<Next> fresh =
      stream_maker::make(std::move(lower), context.settings_,
                         context.make_connection(std::string(host)), std::string(host));
  internal::engine& own = internal::engine::of(fresh.native_handle());
  if (!alpn.empty()) internal::settings::offer(own.native(), alpn);
  own.session_key = client_context::session_key(fresh.next_layer(), host);
  if (!context.settings_->sessions.offer(own.session_key, own.native()))
    return stream_maker::establish(std::move(fresh));
  return client_context::resume(std::move(fresh), context.settings_);
}

template <rondo::stream Next>
task<stream<Next>> connect(Next lower, std::string_view host, const client_context& context) {
  return tls::connect(std::move(lower), host, context, std::string_view());
}

namespace internal {

/// Secures what `dial()` gives, and dials again if the server would not take a session.
template <rondo::stream Next, async_invocable Dial>
task<stream<Next>> dial_and_connect(Dial dial, const std::string& host,
                                    const client_context& context, std::string_view alpn = {}) {
  for (bool may_retry = true;; may_retry = false) {
    Next lower = co_await dial();
    try {
      co_return co_await tls::connect(std::move(lower), host, context, alpn);
    } catch (const refused_session&) {
      if (!may_retry) throw;
    }
  }
}

}  // namespace internal

/// The same over a new TCP connection.
inline task<stream<>> connect(std::string host, std::uint16_t port, client_context context) {
  const auto dial = [&] { return tcp_stream::connect(host, port); };
  co_return co_await internal::dial_and_connect<tcp_stream>(dial, host, context);
}

namespace internal {

inline task<any_stream> connect_through(const rondo::connector& lower, const origin& to,
                                        const client_context& context) {
  const auto dial = [&] { return lower(to); };
  if (!to.is_secure) co_return co_await dial();
  stream<any_stream> secured =
      co_await dial_and_connect<any_stream>(dial, to.host, context, to.alpn);
  co_return any_stream(std::move(secured));
}

}  // namespace internal

/// Connects through `lower`, and puts TLS on the connections to secure origins.
[[nodiscard]] inline rondo::connector connector(client_context context,
                                                rondo::connector lower = tcp_connector()) {
  return rondo::connector::with_tls(
      [context = std::move(context), lower = std::move(lower)](const origin& to) {
        return internal::connect_through(lower, to, context);
      });
}

}  // namespace rondo::tls
