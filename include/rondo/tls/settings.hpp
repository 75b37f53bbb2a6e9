#pragma once

#include <openssl/ssl.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <rondo/tls/error.hpp>
#include <rondo/tls/identity.hpp>
#include <rondo/tls/session_cache.hpp>
#include <string>
#include <string_view>

namespace rondo::tls {

enum class version : std::uint16_t { tls_1_2 = TLS1_2_VERSION, tls_1_3 = TLS1_3_VERSION };

namespace internal {

using ssl_ptr = owned<SSL, ::SSL_free>;

/// What the contexts of clients and servers have in common.
class settings {
 public:
  settings(const SSL_METHOD* role, version least, std::string_view protocols, delay timeout)
      : handshake_timeout(timeout), alpn_(to_wire_list(protocols)), native_(::SSL_CTX_new(role)) {
    require(native_ != nullptr, "make a TLS context");
    // The system's policy may ask for more.
    if (SSL_CTX_get_min_proto_version(native()) < static_cast<long>(least))
      require(SSL_CTX_set_min_proto_version(native(), static_cast<long>(least)) == 1,
              "set the least TLS version");
    // Without renegotiation a write never has to read, so the two can go on at once.
    ::SSL_CTX_set_options(native(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(native(), SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(native(), SSL_SESS_CACHE_OFF);
  }
  settings(settings&&) = delete;
  ~settings() = default;

  [[nodiscard]] SSL_CTX* native() const noexcept { return native_.get(); }

  [[nodiscard]] ssl_ptr make_connection() const {
    ::ERR_clear_error();
    ssl_ptr made(::SSL_new(native()));
    require(made != nullptr, "begin a TLS connection");
    return made;
  }

  /// False if neither is given. One that is given but empty is an error, not the lack of a check.
  bool trust(std::optional<std::string_view> file, std::optional<std::string_view> text) const {
    if (file) trust(pem_source::in_file(*file));
    if (text) trust(pem_source::in_text(*text));
    return file || text;
  }

  [[nodiscard]] const unsigned char* alpn() const noexcept {
    return reinterpret_cast<const unsigned char*>(alpn_.data());
  }
  [[nodiscard]] unsigned alpn_size() const noexcept { return static_cast<unsigned>(alpn_.size()); }

  /// Has one connection offer `protocols` in place of its context's.
  static void offer(SSL* connection, std::string_view protocols) {
    const std::string wire = to_wire_list(protocols);
    require(::SSL_set_alpn_protos(connection, reinterpret_cast<const unsigned char*>(wire.data()),
                                  static_cast<unsigned>(wire.size())) == 0,
            "offer protocols");
  }

  const delay handshake_timeout;
  /// Only a client's has any.
  mutable session_cache sessions;

 private:
  void trust(const pem_source& source) const {
    const chain_ptr roots = source.certificates();
    for (int index = 0; index < sk_X509_num(roots.get()); ++index) {
      X509* const root = sk_X509_value(roots.get(), index);
      require(::X509_STORE_add_cert(::SSL_CTX_get_cert_store(native()), root) == 1 &&
                  ::SSL_CTX_add_client_CA(native(), root) == 1,
              "trust the certificates in " + source.name);
    }
  }

  static std::string to_wire_list(std::string_view names) {
    std::string wire;
    while (!names.empty()) {
      const std::string_view name = names.substr(0, names.find(','));
      if (name.empty() || name.size() > UINT8_MAX || name.find(' ') != std::string_view::npos)
        throw usage_error("rondo: alpn must be names of 1 to 255 bytes, with only commas between");
      wire.append(1, static_cast<char>(name.size())).append(name);
      names.remove_prefix(std::min(name.size() + 1, names.size()));
    }
    return wire;
  }

  std::string alpn_;
  owned<SSL_CTX, ::SSL_CTX_free> native_;
};

}  // namespace internal
}  // namespace rondo::tls
