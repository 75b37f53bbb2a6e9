#pragma once

#include <concepts>
#include <cstdlib>
#include <memory>
#include <rondo/http2.hpp>
#include <string_view>
#include <utility>

#include "support/http.hpp"

namespace http2 = rondo::http2;

namespace test {

/// Whether RONDO_TEST_HTTP has the suites that serve both versions run over the second.
inline bool is_over_http2() {
  const char* const setting = std::getenv("RONDO_TEST_HTTP");
  return setting != nullptr && std::string_view(setting) == "2";
}

inline std::unique_ptr<http::wire::server_protocol> with_http2(http2::limits limits = {}) {
  return std::make_unique<http2::internal::server_protocol>(limits);
}

/// A `test_client` of the version that is being tested.
class site_client : public http::test_client {
 public:
  template <class F>
    requires(!std::same_as<std::decay_t<F>, site_client>)
  explicit site_client(F&& function, const http::server_options& serving = {},
                       const http::client_options& options = {})
      : test_client(is_over_http2() ? with_http2() : nullptr,
                    http::handler::from(std::forward<F>(function)), serving, of_version(options)) {}

 private:
  static http::client_options of_version(http::client_options options) {
    if (is_over_http2()) options.protocol = http2::prior_knowledge;
    return options;
  }
};

}  // namespace test
