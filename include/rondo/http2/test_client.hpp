#pragma once

#include <concepts>
#include <memory>
#include <rondo/http/test_client.hpp>
#include <rondo/http2/multiplexer.hpp>
#include <rondo/http2/serve.hpp>
#include <type_traits>
#include <utility>

namespace rondo::http2 {

/// An `http::test_client` whose requests go over HTTP/2.
class test_client : public http::test_client {
 public:
  template <class F>
    requires(!std::same_as<std::decay_t<F>, test_client>)
  explicit test_client(F&& function, const server_options& serving = {},
                       const http::client_options& options = {})
      : http::test_client(std::make_unique<internal::server_protocol>(serving.limits),
                          http::handler::from(std::forward<F>(function)), serving.http,
                          over_http2(options)) {}

 private:
  static http::client_options over_http2(http::client_options options) noexcept {
    options.protocol = prior_knowledge;
    return options;
  }
};

}  // namespace rondo::http2
