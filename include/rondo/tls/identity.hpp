#pragma once

#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <climits>
#include <cstddef>
#include <memory>
#include <rondo/fs/path.hpp>
#include <rondo/tls/error.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::tls {
namespace internal {

using bio_ptr = owned<BIO, ::BIO_free>;

inline void free_chain(STACK_OF(X509) * chain) noexcept { sk_X509_pop_free(chain, ::X509_free); }
using chain_ptr = owned<STACK_OF(X509), free_chain>;

/// PEM text, with what errors call it.
struct pem_source {
  static pem_source in_file(const fs::path& name) {
    ::ERR_clear_error();
    return checked(::BIO_new_file(name.c_str(), "re"), name.native());
  }
  static pem_source in_text(std::string_view text) {
    ::ERR_clear_error();
    const int size = static_cast<int>(std::min<std::size_t>(text.size(), INT_MAX));
    return checked(::BIO_new_mem_buf(text.empty() ? "" : text.data(), size), "PEM text");
  }
  static pem_source checked(BIO* opened, const std::string& name) {
    pem_source source{bio_ptr(opened), name};
    require(opened != nullptr, "open " + name);
    return source;
  }

  /// All of them, of which there must be one.
  [[nodiscard]] chain_ptr certificates() const {
    const std::string what = "read a certificate from " + name;
    chain_ptr chain(sk_X509_new_null());
    while (X509* const next = ::PEM_read_bio_X509_AUX(bio.get(), nullptr, nullptr, nullptr)) {
      if (sk_X509_push(chain.get(), next) > 0) continue;
      ::X509_free(next);
      require(false, what);
    }
    const bool at_end = ERR_GET_REASON(::ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    require(at_end && sk_X509_num(chain.get()) > 0, what);
    ::ERR_clear_error();
    return chain;
  }

  bio_ptr bio;
  std::string name;
};

}  // namespace internal

/// A certificate, the rest of its chain, and its private key. It never changes, and copies share
/// it. Making one throws `error` if a part is unreadable, too weak, or does not fit the others.
class identity {
 public:
  /// From PEM files, which may be the same one. It blocks while it reads them.
  [[nodiscard]] static identity from_files(const fs::path& chain, const fs::path& key,
                                           std::string_view passphrase = {}) {
    const auto certificates = internal::pem_source::in_file(chain);
    return {certificates, internal::pem_source::in_file(key), passphrase};
  }

  [[nodiscard]] static identity from_pem(std::string_view chain, std::string_view key,
                                         std::string_view passphrase = {}) {
    return {internal::pem_source::in_text(chain), internal::pem_source::in_text(key), passphrase};
  }

  /// Whether the certificate is for that host name.
  [[nodiscard]] bool covers(std::string_view host) const noexcept {
    return !host.empty() &&
           ::X509_check_host(parts_->leaf.get(), host.data(), host.size(), 0, nullptr) == 1;
  }

  /// Whether the two certificates list the same hosts.
  [[nodiscard]] bool has_same_names(const identity& other) const noexcept {
    const auto names = [](const X509* leaf) {
      auto* const listed =
          ::X509_get_ext(leaf, ::X509_get_ext_by_NID(leaf, NID_subject_alt_name, -1));
      return listed != nullptr ? ::X509_EXTENSION_get_data(listed) : nullptr;
    };
    const auto* const own = names(parts_->leaf.get());
    const auto* const others = names(other.parts_->leaf.get());
    if (own != nullptr && others != nullptr) return ::ASN1_STRING_cmp(own, others) == 0;
    return own == others &&
           ::X509_subject_name_cmp(parts_->leaf.get(), other.parts_->leaf.get()) == 0;
  }

  /// Lets an OpenSSL connection present it, in place of any other with the same kind of key.
  [[nodiscard]] bool install(SSL* connection) const noexcept {
    return ::SSL_use_cert_and_key(connection, parts_->leaf.get(), parts_->key.get(),
                                  parts_->issuers.get(), 1) == 1;
  }

 private:
  struct parts {
    internal::owned<X509, ::X509_free> leaf;
    internal::chain_ptr issuers;
    internal::owned<EVP_PKEY, ::EVP_PKEY_free> key;
  };

  identity(const internal::pem_source& chain, const internal::pem_source& key,
           std::string_view passphrase) {
    auto read = std::make_shared<parts>();
    read->issuers = chain.certificates();
    read->leaf.reset(sk_X509_shift(read->issuers.get()));
    // Given no passphrase at all, OpenSSL would ask for one on the terminal.
    std::string secret(passphrase);
    read->key.reset(::PEM_read_bio_PrivateKey(key.bio.get(), nullptr, nullptr, secret.data()));
    internal::require(read->key != nullptr, "read a private key from " + key.name);
    parts_ = std::move(read);
    // A fault shows now, and not in every handshake.
    const internal::owned<SSL_CTX, ::SSL_CTX_free> context(::SSL_CTX_new(::TLS_method()));
    const internal::owned<SSL, ::SSL_free> trial(::SSL_new(context.get()));
    internal::require(trial && install(trial.get()),
                      "use the certificate in " + chain.name + " with the key in " + key.name);
  }

  std::shared_ptr<const parts> parts_;
};

}  // namespace rondo::tls
