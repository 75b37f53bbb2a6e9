#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <rondo/base/error.hpp>
#include <rondo/core/as_result.hpp>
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
/// on virtual time, and passes all that a real request does. Destroying it cancels that server,
/// whose tasks unwind afterwards; if they use the test's locals, await `stop` first.
class test_client : public client {
 public:
  template <class F>
    requires(!std::same_as<std::decay_t<F>, test_client>)
  explicit test_client(F&& function, const server_options& serving = {},
                       const client_options& options = {})
      : test_client(nullptr, handler::from(std::forward<F>(function)), serving, options) {}
  test_client(test_client&&) noexcept = default;

  ~test_client() {
    if (state_) state_->options.on_error = {};
    server_.cancel();
  }

  /// The URL for a path such as `/a?b`. Its host is `test`. A whole URL stays as it is.
  [[nodiscard]] static http::url url(std::string_view path) {
    return path.starts_with('/') ? http::url(std::string("http://test").append(path))
                                 : http::url(path);
  }

  /// These take a path as well as a URL.
  template <class = void>
  task<client_response> get(std::string_view path) const {
    return client::get(url(path));
  }
  task<client_response> get(std::same_as<http::url> auto address) const {
    return client::get(std::move(address));
  }

  template <class = void>
  task<client_response> post(std::string_view path, content body,
                             std::string_view content_type) const {
    return client::post(url(path), body, content_type);
  }

  /// A connection to the server, for a test that writes its own bytes.
  [[nodiscard]] memory_stream connect() const { return state_->listener.connect(); }

  /// Drains the server, as closing its listener does.
  void drain() noexcept { state_->listener.close(); }

  /// Cancels the server, and waits until its tasks have ended.
  template <class = void>
  task<> stop() {
    server_.cancel();
    static_cast<void>(co_await as_result(server_));
  }

  /// In place of the option `stats`, which the server could outlive.
  [[nodiscard]] const serve_stats& stats() const noexcept { return state_->stats; }

 protected:
  using protocol_pointer = std::unique_ptr<internal::server_protocol>;

  /// Its server also speaks `other`, unless that is null.
  template <class = void>
  test_client(protocol_pointer other, handler answer, const server_options& serving,
              const client_options& options)
      : test_client(std::make_shared<server_state>(serving, std::move(other)), std::move(answer),
                    options) {}

 private:
  struct server_state {
    server_state(const server_options& given, protocol_pointer second)
        : options(given), other(std::move(second)) {
      if (given.stats != nullptr)
        throw usage_error("rondo: a test_client keeps its own counts; call its stats()");
    }

    memory_listener listener;
    server_options options;
    protocol_pointer other;
    serve_stats stats;
  };

  template <class = void>
  test_client(std::shared_ptr<server_state> state, handler answer, const client_options& options)
      : client(options, state->listener.connector()),
        state_(std::move(state)),
        server_(spawn(run_server<>, state_, std::move(answer))) {}

  template <class = void>
  static task<> run_server(std::shared_ptr<server_state> state, handler answer) {
    server_options options = state->options;
    options.stats = &state->stats;
    if (options.on_error)
      options.on_error = [&state](const std::exception_ptr& failure, const request* asked) {
        if (state->options.on_error) state->options.on_error(failure, asked);
      };
    co_await internal::serve_with(std::move(state->other), state->listener, options, answer);
  }

  std::shared_ptr<server_state> state_;
  job<> server_;
};

}  // namespace rondo::http
