#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <rondo/tls.hpp>
#include <string>

namespace test {

/// A fresh key, and a certificate for it.
class certificate {
 public:
  /// `names` is a subjectAltName such as `DNS:a`, or empty for an authority. Without an `issuer`
  /// it is self-signed.
  explicit certificate(const std::string& subject, const std::string& names = "",
                       const certificate* issuer = nullptr, long days_left = 1, bool rsa = false)
      : key_(rsa ? ::EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{2048})
                 : ::EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"),
             ::EVP_PKEY_free) {
    constexpr long day = 86400;
    const certificate& signer = issuer != nullptr ? *issuer : *this;
    X509* const made = x509_.get();
    ::X509_set_version(made, X509_VERSION_3);
    ::X509_gmtime_adj(::X509_getm_notBefore(made), -2 * day);
    ::X509_gmtime_adj(::X509_getm_notAfter(made), days_left * day);
    X509_NAME* const name = ::X509_NAME_new();
    ::X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(subject.c_str()), -1, -1,
                                 0);
    ::X509_set_subject_name(made, name);
    ::X509_NAME_free(name);
    ::X509_set_issuer_name(made, ::X509_get_subject_name(signer.x509_.get()));
    ::X509_set_pubkey(made, key_.get());
    X509_EXTENSION* const extension =
        names.empty() ? ::X509V3_EXT_conf(nullptr, nullptr, "basicConstraints", "critical,CA:TRUE")
                      : ::X509V3_EXT_conf(nullptr, nullptr, "subjectAltName", names.c_str());
    ::X509_add_ext(made, extension, -1);
    ::X509_EXTENSION_free(extension);
    ::X509_sign(made, signer.key_.get(), ::EVP_sha256());
  }

  [[nodiscard]] std::string pem() const {
    return written([this](BIO* to) { ::PEM_write_bio_X509(to, x509_.get()); });
  }

  [[nodiscard]] std::string key_pem(std::string passphrase = "") const {
    const EVP_CIPHER* const cipher = passphrase.empty() ? nullptr : ::EVP_aes_128_cbc();
    return written([&](BIO* to) {
      ::PEM_write_bio_PrivateKey(to, key_.get(), cipher, nullptr, 0, nullptr, passphrase.data());
    });
  }

  [[nodiscard]] rondo::tls::identity identity() const {
    return rondo::tls::identity::from_pem(pem(), key_pem());
  }

 private:
  static std::string written(auto write) {
    const std::unique_ptr<BIO, decltype(&::BIO_free)> memory(::BIO_new(::BIO_s_mem()), ::BIO_free);
    write(memory.get());
    std::string text(::BIO_ctrl_pending(memory.get()), '\0');
    ::BIO_read(memory.get(), text.data(), static_cast<int>(text.size()));
    return text;
  }

  std::shared_ptr<EVP_PKEY> key_;
  std::shared_ptr<X509> x509_{::X509_new(), ::X509_free};
};

}  // namespace test
