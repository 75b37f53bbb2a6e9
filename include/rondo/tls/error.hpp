#pragma once

#include <openssl/err.h>
#include <openssl/x509.h>

#include <memory>
#include <rondo/base/error.hpp>
#include <string>
#include <string_view>
#include <system_error>

namespace rondo::tls {
namespace internal {

class openssl_errors final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "openssl"; }
  [[nodiscard]] std::string message(int value) const override {
    const char* const reason = ::ERR_reason_error_string(static_cast<unsigned long>(value));
    return reason != nullptr ? reason : "OpenSSL error " + std::to_string(value);
  }
};

class certificate_errors final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "x509"; }
  [[nodiscard]] std::string message(int value) const override {
    return std::string("Certificate refused: ") + ::X509_verify_cert_error_string(value);
  }
};

// Codes compare by the category's address, so every shared object must see the same ones.
[[gnu::visibility("default")]] inline const openssl_errors openssl_errors_instance;
[[gnu::visibility("default")]] inline const certificate_errors certificate_errors_instance;

/// The first cause on this thread's queue of errors, which is then emptied.
inline std::error_code take_error() noexcept {
  const unsigned long first = ::ERR_get_error();
  ::ERR_clear_error();
  if (first == 0) return make_error_code(std::errc::protocol_error);
  if (ERR_SYSTEM_ERROR(first)) return {ERR_GET_REASON(first), std::system_category()};
  return {static_cast<int>(first), openssl_errors_instance};
}

inline void require(bool succeeded, std::string_view what) {
  if (!succeeded) throw error(take_error(), std::string(what));
}

template <auto Free>
struct freed_by {
  void operator()(auto* object) const noexcept { Free(object); }
};

template <class T, auto Free>
using owned = std::unique_ptr<T, freed_by<Free>>;

}  // namespace internal

/// Of a peer's certificate that was refused. The value is one of OpenSSL's `X509_V_ERR_` numbers.
[[nodiscard]] inline const std::error_category& certificate_category() noexcept {
  return internal::certificate_errors_instance;
}

/// Of any other failure that OpenSSL finds. The value is as from `ERR_get_error`.
[[nodiscard]] inline const std::error_category& openssl_category() noexcept {
  return internal::openssl_errors_instance;
}

}  // namespace rondo::tls
