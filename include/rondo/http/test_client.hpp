#pragma once

#include <concepts>
#include <memory>
#include <rondo/core/job.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/client/client.hpp>
#include <rondo/http/server/handler.hpp>
#include <rondo/http/server/options.hpp>
#include <rondo/http/server/serve.hpp>
#include <rondo/net/memory_listener.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace rondo::http {

/// A client whose requests go, in memory, to a server of its own that runs `function`. So it works
/// on virtual time, and passes all that a real request does. Destroying it cancels that server.
class test_client : public client {
 public:
  template <class F>
    requires(!std::same_as<std::decay_t<F>, test_client>)
  explicit test_client(F&& function, const server_options& serving = {},
                       const client_options& options = {})
      : test_client(std::make_shared<memory_listener>(), handler::from(std::forward<F>(function)),
                    serving, options) {}
  test_client(test_client&&) noexcept = default;
  ~test_client() { server_.cancel(); }

  /// The URL for a path such as `/a?b`. Its host is `test`. A whole URL stays as it is.
  [[nodiscard]] static http::url url(std::string_view path) {
    return path.starts_with('/') ? http::url(std::string("http://test").append(path))
                                 : http::url(path);
  }

  /// These take a path as well as a URL.
  task<client_response> get(std::string_view path) const { return client::get(url(path)); }
  task<client_response> get(std::same_as<http::url> auto address) const {
    return client::get(std::move(address));
  }

  task<client_response> post(std::string_view path, content body,
                             std::string_view content_type) const {
    return client::post(url(path), body, content_type);
  }

  /// A connection to the server, for a test that writes its own bytes.
  [[nodiscard]] memory_stream connect() const { return listener_->connect(); }

  /// Drains the server, as closing its listener does.
  void drain() noexcept { listener_->close(); }

 private:
  test_client(std::shared_ptr<memory_listener> listening, handler answer,
              const server_options& serving, const client_options& options)
      : client(options, listening->connector()),
        listener_(std::move(listening)),
        server_(spawn(run_server, listener_, serving, std::move(answer))) {}

  static task<> run_server(std::shared_ptr<memory_listener> listening, server_options options,
                           handler answer) {
    co_await http::serve(*listening, options, answer);
  }

  std::shared_ptr<memory_listener> listener_;
  job<> server_;
};

}  // namespace rondo::http
