#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/client/connection_pool.hpp>
#include <rondo/http/client/options.hpp>
#include <rondo/http/client/request.hpp>
#include <rondo/http/h1/exchange.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/net/connector.hpp>
#include <rondo/sync/shield.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http {

/// A response whose body is still to be read. Reading that to its end frees the connection for
/// another request; destroying the response sooner closes the connection, and ends an await of its
/// body with `rondo::errc::closed`. It may outlive its client.
class client_response {
 public:
  client_response(client_response&&) noexcept = default;

  client_response& operator=(client_response other) noexcept {
    std::swap(exchange_, other.exchange_);
    return *this;
  }

  ~client_response() { internal::client_exchange<>::abandon(exchange_); }

  [[nodiscard]] int status() const noexcept { return exchange_->head.status; }
  /// Whether the status is 2xx.
  [[nodiscard]] bool ok() const noexcept { return status() / 100 == 2; }
  /// 1 or 2.
  [[nodiscard]] int major_version() const noexcept { return exchange_->major_version; }
  /// Empty over HTTP/2.
  [[nodiscard]] const std::string& reason() const noexcept { return exchange_->head.reason; }
  [[nodiscard]] const headers_view headers() const noexcept { return exchange_->head.headers; }
  /// Where it came from, after any redirects.
  [[nodiscard]] const http::url& url() const noexcept { return exchange_->asked.url(); }
  [[nodiscard]] body_reader& body() noexcept { return exchange_->body(); }

  /// Gives the connection, after a 101 or a 2xx answer to CONNECT, beginning with whatever followed
  /// the head. For any other response, or a second time, it throws `usage_error`.
  template <class = void>
  [[nodiscard]] any_stream take_tunnel() {
    return exchange_->take_tunnel();
  }

  /// Gives up the rest of the exchange, and waits until the request's source is no longer in use.
  template <class = void>
  task<> close() {
    return close(exchange_);
  }

 private:
  friend class client;

  template <class = void>
  static task<> close(std::shared_ptr<internal::client_exchange<>> exchange) {
    internal::client_exchange<>::abandon(exchange);
    co_await shield(exchange->end_upload());
  }
  explicit client_response(std::shared_ptr<internal::client_exchange<>> done) noexcept
      : exchange_(std::move(done)) {}

  std::shared_ptr<internal::client_exchange<>> exchange_;
};

/// Sends requests for the tasks of one loop, over connections that it keeps for reuse. Copies share
/// those. For https, see `https::client`.
class client {
 public:
  explicit client(client_options options = {}, connector dial = tcp_connector())
      : pool_(std::make_shared<internal::connection_pool<>>(options, std::move(dial))) {}

  /// Gives the response once its head has come; any status is a response. Cancelling closes the
  /// connection, but the server may have acted on the request.
  template <class = void>
  task<client_response> send(client_request asked) const {
    return fetch(pool_, std::move(asked));
  }

  template <class = void>
  task<client_response> get(url address) const {
    return send({"GET", std::move(address)});
  }

  template <class = void>
  task<client_response> post(url address, content body, std::string_view content_type) const {
    return send(client_request("POST", std::move(address))
                    .with("Content-Type", content_type)
                    .with_body(body));
  }

 private:
  template <class = void>
  static task<client_response> fetch(std::shared_ptr<internal::connection_pool<>> pool,
                                     client_request asked) {
    const client_options& options = pool->options;
    const bool decodes = !options.decode.name.empty() && !asked.headers().contains("Range") &&
                         !asked.headers().contains("Accept-Encoding");
    if (decodes) asked.headers().add("Accept-Encoding", options.decode.name);
    for (std::size_t followed = 0;; ++followed) {
      std::shared_ptr<internal::client_exchange<>> current;
      if (pool->other_protocol) current = co_await pool->other_protocol->perform(pool, asked);
      if (!current) {
        const auto own = std::make_shared<internal::exchange<>>(pool, std::move(asked));
        co_await own->perform();
        current = own;
      }
      const int status = current->head.status;
      std::optional<std::string_view> location;
      if (options.max_redirects > 0 && current->asked.can_follow(status))
        location = current->head.headers.get("Location");
      if (!location) {
        if (decodes) current->decode_body(options.decode);
        co_return client_response(std::move(current));
      }
      current->discard_body();
      co_await shield(current->end_upload());
      if (followed == options.max_redirects)
        throw error(errc::too_many_redirects, current->describe());
      url next = current->asked.url().resolve(*location);
      if (current->asked.url().is_secure() && !next.is_secure() &&
          !options.allow_insecure_redirects)
        throw error(errc::insecure_redirect, current->describe());
      asked = std::move(current->asked);
      asked.follow(status, std::move(next));
    }
  }

  std::shared_ptr<internal::connection_pool<>> pool_;
};

}  // namespace rondo::http
