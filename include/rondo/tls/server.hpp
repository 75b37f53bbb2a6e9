#pragma once

#include <openssl/ssl.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <rondo/core/task.hpp>
#include <rondo/tls/identity.hpp>
#include <rondo/tls/settings.hpp>
#include <rondo/tls/stream.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace rondo::tls {

struct server_options {
  /// Protocols to accept, best first, with commas between. A client that offers only others is
  /// refused.
  std::string_view alpn{};
  /// With either, a PEM file or PEM text, clients must show a certificate from these authorities.
  std::optional<std::string_view> client_ca_file{};
  std::optional<std::string_view> client_ca_pem{};
  /// Also lets in clients that show none; see `peer_subject`.
  bool client_certificate_optional = false;
  version min_version = version::tls_1_2;
  delay handshake_timeout = std::chrono::seconds(10);
};
static_assert(std::is_trivially_copyable_v<server_options>);

/// What a server's connections share. Copies share it too, and any thread may use them.
class server_context {
 public:
  explicit server_context(identity own, server_options options = {})
      : server_context(std::vector{std::move(own)}, options) {}

  /// A client gets the first that covers the host it asks for, or else the very first. Where
  /// several for a host have different kinds of key, it gets one that it can use.
  explicit server_context(std::vector<identity> identities, server_options options = {})
      : shared_(std::make_shared<shared>(options)) {
    set_identities(std::move(identities));
    SSL_CTX* const native = native_handle();
    ::SSL_CTX_set_options(native, SSL_OP_CIPHER_SERVER_PREFERENCE);
    // For TLS 1.2: only forward secrecy and authenticated encryption, as 1.3 has anyway.
    internal::require(::SSL_CTX_set_cipher_list(native, "ECDHE+AESGCM:ECDHE+CHACHA20") == 1,
                      "choose ciphers");
    ::SSL_CTX_set_cert_cb(native, choose_identity, shared_.get());
    // Only a name that a callback has accepted is kept for a resumed TLS 1.2 session.
    ::SSL_CTX_callback_ctrl(native, SSL_CTRL_SET_TLSEXT_SERVERNAME_CB,
                            reinterpret_cast<void (*)()>(accept_any_name));
    if (!options.alpn.empty()) ::SSL_CTX_set_alpn_select_cb(native, choose_protocol, shared_.get());
    if (shared_->trust(options.client_ca_file, options.client_ca_pem)) {
      const int demand = options.client_certificate_optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
      ::SSL_CTX_set_verify(native, SSL_VERIFY_PEER | demand, nullptr);
      // Without one, OpenSSL fails a client that resumes a session.
      const unsigned char any_name = 0;
      ::SSL_CTX_set_session_id_context(native, &any_name, 1);
    }
  }

  /// Swaps the certificates for handshakes from now on. Open connections are left alone.
  void set_identities(std::vector<identity> identities) const {
    if (identities.empty()) throw usage_error("rondo: a TLS server needs a certificate");
    const std::scoped_lock lock(shared_->guard);
    shared_->identities.swap(identities);
  }
  void set_identity(identity own) const { set_identities({std::move(own)}); }

  /// For what the options do not cover. Change it only before it is first used.
  [[nodiscard]] SSL_CTX* native_handle() const noexcept { return shared_->native(); }

 private:
  template <rondo::stream Next>
  friend stream<Next> accept_lazily(Next lower, const server_context& context);

  struct shared : internal::settings {
    explicit shared(const server_options& options)
        : settings(::TLS_server_method(), options.min_version, options.alpn,
                   options.handshake_timeout) {}

    std::mutex guard;
    std::vector<identity> identities;
  };

  static int accept_any_name(SSL* /*ssl*/, int* /*alert*/, void* /*context*/) noexcept {
    return SSL_TLSEXT_ERR_OK;
  }

  static int choose_identity(SSL* ssl, void* context) noexcept {
    shared& self = *static_cast<shared*>(context);
    const char* const host = ::SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    const std::scoped_lock lock(self.guard);
    const auto covers = [host](const identity& each) {
      return host != nullptr && each.covers(host);
    };
    const bool known = std::ranges::any_of(self.identities, covers);
    ::SSL_certs_clear(ssl);
    // OpenSSL keeps the last of each kind of key, and picks among those by what the client offers.
    for (auto each = self.identities.rbegin(); each != self.identities.rend(); ++each) {
      const bool fits = known ? covers(*each) : each->has_same_names(self.identities.front());
      if (fits && !each->install(ssl)) return 0;
    }
    return 1;
  }

  static int choose_protocol(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* size,
                             const unsigned char* offered, unsigned offered_size,
                             void* context) noexcept {
    const shared& self = *static_cast<const shared*>(context);
    const int outcome =
        ::SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, self.alpn(),
                                self.alpn_size(), offered, offered_size);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
  }

  std::shared_ptr<shared> shared_;
};

/// Gives a `tls::stream` over `lower` at once. Its first use makes the handshake.
template <rondo::stream Next>
stream<Next> accept_lazily(Next lower, const server_context& context) {
  std::string peer = "a client";
  if constexpr (requires { lower.peer_address().to_string(); })
    peer = lower.peer_address().to_string();
  internal::ssl_ptr ssl = context.shared_->make_connection();
  ::SSL_set_accept_state(ssl.get());
  return internal::stream_maker::make(std::move(lower), context.shared_, std::move(ssl),
                                      std::move(peer));
}

/// Gives a `tls::stream` over `lower`, once the client has completed the handshake. A failure or a
/// cancellation closes `lower`.
template <rondo::stream Next>
task<stream<Next>> accept(Next lower, const server_context& context) {
  return internal::stream_maker::establish(tls::accept_lazily(std::move(lower), context));
}

}  // namespace rondo::tls
