#pragma once

#include <memory>
#include <rondo/http.hpp>
#include <rondo/http/wire.hpp>
#include <rondo/sync.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "support/sockets.hpp"
#include "support/test.hpp"

namespace http = rondo::http;

namespace test {

/// An HTTP server on loopback, which is cancelled when this is destroyed.
class http_server {
 public:
  using protocol = std::unique_ptr<http::wire::server_protocol>;

  explicit http_server(http::handler answer, http::server_options options = {}, protocol other = {})
      : job(rondo::spawn(run, state_, std::move(answer), options, std::move(other))) {}
  http_server(http_server&&) = delete;
  ~http_server() { job.cancel(); }

  [[nodiscard]] auto connect() const { return rondo::tcp_stream::connect(address_); }
  [[nodiscard]] std::string url(const std::string& path = "/") const {
    return "http://" + address_.to_string() + path;
  }
  void drain() { state_->listener.close(); }

  [[nodiscard]] const trace& reported() const noexcept { return state_->reported; }
  [[nodiscard]] const rondo::serve_stats& stats() const noexcept { return state_->stats; }

 private:
  struct state {
    rondo::tcp_listener listener = listen_on_loopback();
    trace reported;
    rondo::serve_stats stats;
  };

  static task<> run(std::shared_ptr<state> self, http::handler answer, http::server_options options,
                    protocol other) {
    options.stats = &self->stats;
    options.on_error = [&self](const std::exception_ptr& failure) {
      self->reported.push_back(what_of(failure));
    };
    co_await http::wire::serve_with(std::move(other), self->listener, options, answer);
  }

  std::shared_ptr<state> state_ = std::make_shared<state>();
  rondo::socket_address address_ = state_->listener.local_address();

 public:
  rondo::job<> job;
};

inline std::string request(const std::string& line, const std::string& fields = "") {
  return line + " HTTP/1.1\r\nHost: test\r\n" + fields + "\r\n";
}

/// Without the fields that would only clutter a comparison.
inline std::string plain(std::string wire) {
  for (const char* name : {"\r\nDate: ", "\r\nContent-Type: "})
    for (std::size_t at = 0; (at = wire.find(name, at)) != std::string::npos;)
      wire.erase(at, wire.find("\r\n", at + 2) - at);
  return wire;
}

/// A 200 as `plain` leaves it.
inline std::string ok(const std::string& body, const std::string& fields = "") {
  return "HTTP/1.1 200 OK\r\n" + fields + "Content-Length: " + std::to_string(body.size()) +
         "\r\n\r\n" + body;
}

/// Reads until what has come ends with `ending`, or the stream does.
template <rondo::readable_stream Stream>
task<std::string> read_through(Stream& source, std::string ending) {
  std::string all;
  while (!all.ends_with(ending)) {
    const rondo::buffer bytes = co_await rondo::receive(source);
    if (!bytes) break;
    all += bytes.view();
  }
  co_return plain(all);
}

/// Sends `wire` on a new connection, half-closes, and gives all that comes back.
inline task<std::string> ask(const http_server& server, std::string wire) {
  rondo::tcp_stream client = co_await server.connect();
  co_await write_and_shut_down(client, wire);
  co_return plain(co_await read_to_end(client));
}

inline task<http::response> echo_body(http::request& asked) {
  co_return http::response::text(co_await asked.body().read_all());
}

inline http::response say_path(http::request& asked) { return http::response::text(asked.path()); }

}  // namespace test
