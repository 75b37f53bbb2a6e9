#include <chrono>
#include <exception>
#include <functional>
#include <optional>
#include <rondo/https.hpp>
#include <rondo/io.hpp>
#include <rondo/time.hpp>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include "support/listen.hpp"
#include "support/trust.hpp"

namespace {

namespace http = rondo::http;

constexpr const char* usage =
    R"(usage: reverse_proxy --upstream URL [--cacert FILE] [--host HOST] [--port PORT]
Passes each request to the http or https server at URL, under its path, and streams bodies both ways
with backpressure. It carries interim responses and WebSocket. If that server fails the answer is 502,
or 504 if it is too slow. --cacert names PEM certificates to trust for it. The default address is
127.0.0.1:8081; port 0 picks a free one.)";

struct upstream {
  http::client client;
  http::url base;
};

http::url locate(const http::request& request, const http::url& base) {
  if (!request.path().starts_with('/')) throw http::status_error(501, "Only paths are proxied");
  std::string location = base.to_string();
  if (location.ends_with('/')) location.pop_back();
  if (base.path() != "/" && http::percent_decode(request.path()).find("/..") != std::string::npos)
    throw http::status_error(400, "The path may lead outside what is proxied");
  location += request.path();
  if (!request.query_string().empty()) location.append("?").append(request.query_string());
  return location;
}

http::client_request translate(http::request& request, const http::url& base) {
  http::client_request onward(request.method(), locate(request, base));
  onward.headers() = http::end_to_end(request.headers());
  // Whatever the client says about where the request came from is replaced, not believed.
  onward.headers()
      .erase("Host")
      .erase("Expect")
      .erase("Forwarded")
      .set("X-Forwarded-For", request.peer_address()->host())
      .set("X-Forwarded-Host", request.host())
      .set("X-Forwarded-Proto", "http")
      .add("Via", "1." + std::to_string(request.minor_version()) + " rondo");
  // This server sends its own 100 Continue, once the body is read.
  onward = std::move(onward).on_interim([&request](int status, http::headers_view fields) {
    if (status != 100) request.send_interim(status, http::end_to_end(fields));
  });
  // Any other protocol, such as h2c, could carry requests past this proxy's checks.
  if (request.offers_upgrade("websocket")) onward = std::move(onward).with_upgrade("websocket");
  if (request.body().length() == 0) return onward;
  return std::move(onward).with_stream(request.body());
}

// A client that only half-closed looks like one that left, so each step of the upstream server's
// gets a moment in which it goes on all the same.
rondo::awaitable_of<void> auto until_abandoned(http::request& request) {
  return rondo::with_delay(std::chrono::milliseconds(250), request.disconnected());
}

// Each write waits for the client, and only then is the upstream server read again.
rondo::task<> relay_body(http::body_writer& body, http::client_response answer,
                         http::request* request) {
  while (!answer.body().ended()) {
    const auto [bytes, abandoned] =
        co_await rondo::when_any(answer.body().receive(), until_abandoned(*request));
    // This ends the connection without ending the body, and is not reported.
    if (!bytes) throw rondo::cancelled{};
    co_await body.write(*bytes);
    if (!answer.body().ended()) co_await body.splice_from(answer.body());
  }
  body.trailers() = http::end_to_end(answer.body().trailers());
}

http::response pass_on_body(http::client_response answer, http::request& request) {
  // The empty body of an answer to HEAD says nothing of the length.
  std::optional<rondo::buffer> whole;
  if (request.method() != "HEAD") whole = answer.body().try_read_all();
  if (!whole) return http::response::stream(relay_body, std::move(answer), &request);
  http::response response;
  response.set_body(std::move(*whole));
  return response;
}

rondo::task<> relay_tunnel(http::tunnel& client, rondo::any_stream server) {
  // Either end may go at any time, which is no failure of the proxy.
  static_cast<void>(co_await rondo::as_result(rondo::relay(client, server)));
}

http::response switch_to_websocket(http::client_response& answer) {
  auto response = http::response::upgrade("websocket", relay_tunnel, answer.take_tunnel());
  for (const http::field each : http::end_to_end(answer.headers()))
    response.headers().add(each.name, each.value);
  return response;
}

rondo::task<http::response> forward(http::request& request, const upstream& origin,
                                    rondo::failure_log& log) {
  try {
    auto [answered, abandoned] = co_await rondo::when_any(
        origin.client.send(translate(request, origin.base)), until_abandoned(request));
    if (!answered) co_return http::response::standard(504);
    http::client_response& answer = *answered;
    const int status = answer.status();
    if (status == 101 && request.offers_upgrade("websocket") &&
        answer.headers().has_token("Upgrade", "websocket"))
      co_return switch_to_websocket(answer);
    if (status < 200 || status > 599) co_return http::response::standard(502);
    http::headers fields = http::end_to_end(answer.headers());
    auto response = pass_on_body(std::move(answer), request).with_status(status);
    response.headers() = std::move(fields);
    co_return response;
  } catch (const std::system_error& failure) {
    // The server has the right answer to a fault of the client's own.
    if (request.body().failure()) throw;
    log.write("upstream", std::current_exception());
    co_return http::response::standard(failure.code() == std::errc::timed_out ? 504 : 502);
  }
}

rondo::task<> reverse_proxy(rondo::endpoint address, http::url base,
                            rondo::tls::client_context roots) {
  // With fewer connections than clients, one slow page could use them all up.
  const http::client_options limits{.max_redirects = 0,
                                    .max_connections = http::server_options{}.max_connections};
  const upstream origin{rondo::https::client(roots, limits), base};
  rondo::failure_log log;
  auto listener = example::listen(address);
  co_await http::serve(listener, forward, origin, std::ref(log));
}

int start(example::command_line& arguments) {
  const rondo::endpoint address = example::listen_address(arguments, 8081);
  const http::url base = arguments.required("--upstream");
  if (base.target() != base.path()) throw std::invalid_argument("--upstream cannot have a query");
  const rondo::tls::client_context roots = example::trusted_roots(arguments);
  arguments.finish();
  rondo::run(reverse_proxy, address, base, roots);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
