#pragma once

#include <algorithm>
#include <concepts>
#include <rondo/base/error.hpp>
#include <rondo/core/job.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/client/client.hpp>
#include <rondo/websocket/connection.hpp>
#include <rondo/websocket/handshake.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace rondo::websocket {

/// The server did not accept the opening handshake. Its code is `std::errc::protocol_error`.
class [[gnu::visibility("default")]] handshake_error : public error {
 public:
  handshake_error(int status, const std::string& what)
      : error(std::make_error_code(std::errc::protocol_error), what), status_(status) {}

  /// That of the server's response.
  [[nodiscard]] int status() const noexcept { return status_; }

 private:
  int status_;
};

namespace internal {

struct client_parts {
  any_stream owned_stream;
  options own_limits;
};

/// A client's end of a WebSocket. It owns its stream.
class client_state final : private client_parts, public connection_state {
 public:
  client_state(any_stream stream, const options& limits, std::string_view protocol)
      : client_parts{std::move(stream), limits},
        connection_state(role::client, owned_stream, own_limits, nullptr),
        protocol_(protocol) {}

  /// The task that keeps it, for as long as it is open or closing.
  static task<> run(state_ptr self) {
    self->start({});
    co_await keep_operation(*self);
  }

  [[nodiscard]] std::string_view protocol() const noexcept override { return protocol_; }

  [[nodiscard]] http::request& request() override {
    throw usage_error("rondo: only a server's end of a WebSocket has a request");
  }

 private:
  void on_ended() noexcept override { owned_stream.notify_and_close(); }

  std::string protocol_;
};

/// Null if `answer` accepts the handshake.
inline const char* fault_in(const http::client_response& answer, std::string_view key,
                            const std::vector<std::string>& offered) {
  const http::headers_view fields = answer.headers();
  if (answer.status() != 101) return "no upgrade";
  if (!fields.has_token("Upgrade", "websocket") || !fields.has_token("Connection", "upgrade"))
    return "an upgrade to another protocol";
  if (fields.get("Sec-WebSocket-Accept") != accept_value(key))
    return "a wrong Sec-WebSocket-Accept";
  if (!fields.get_list("Sec-WebSocket-Extensions").empty())
    return "an extension that was not offered";
  const std::vector<std::string_view> chosen = fields.get_list(protocol_field);
  if (chosen.size() > 1 || (chosen.size() == 1 && std::find(offered.begin(), offered.end(),
                                                            chosen.front()) == offered.end()))
    return "a subprotocol that was not offered";
  return nullptr;
}

inline task<connection> open(http::client client, http::client_request asked, options limits) {
  std::string nonce;
  while (nonce.size() < 16) nonce.append(random_key().data(), sizeof(mask_key));
  const std::string key = http::base64_encode(nonce);
  const std::vector<std::string> offered =
      split_protocols(asked.headers().get(protocol_field).value_or(""));
  asked.headers().set("Sec-WebSocket-Key", key).set("Sec-WebSocket-Version", protocol_version);
  task<http::client_response> exchange = client.send(std::move(asked).with_upgrade("websocket"));
  http::client_response answer = co_await exchange;
  if (const char* const fault = fault_in(answer, key, offered))
    throw handshake_error(answer.status(), "open a WebSocket to " + answer.url().origin() +
                                               answer.url().path() + ", which answered " +
                                               std::to_string(answer.status()) + " with " + fault);
  const state_ptr state = lowlevel::make_ref<client_state>(
      answer.take_tunnel(), limits, answer.headers().get(protocol_field).value_or(""));
  // The task is made here, so that a lack of memory is thrown here too.
  spawn_background([](task<> made) noexcept { return made; }, client_state::run(state));
  co_return connection_access::make(state);
}

}  // namespace internal

/// The `http::url` for a ws or wss URL. Any other is read as `http::url` reads it.
[[nodiscard]] inline http::url to_http_url(std::string_view address) {
  const bool is_ws = address.size() > 2 && (address[0] | 0x20) == 'w' && (address[1] | 0x20) == 's';
  return is_ws ? http::url("http" + std::string(address.substr(2))) : http::url(address);
}

/// Opens a WebSocket with a GET that may have fields of its own, such as Authorization. The
/// client's connector, proxies and timeouts apply. A refusal throws `handshake_error`. The
/// connection keeps the loop alive until it has ended.
inline task<connection> connect(const http::client& client, http::client_request asked,
                                options limits = {}) {
  if (!limits.protocols.empty()) asked.headers().set(internal::protocol_field, limits.protocols);
  return internal::open(client, std::move(asked), limits);
}

/// The same for a URL. wss needs an `https::client`. For an `http::test_client`, a path will do.
template <std::derived_from<http::client> Client>
task<connection> connect(const Client& client, std::string_view address, options limits = {}) {
  if constexpr (requires { client.url(address); })
    if (address.starts_with('/'))
      return connect(client, http::client_request("GET", client.url(address)), limits);
  return connect(client, http::client_request("GET", to_http_url(address)), limits);
}

}  // namespace rondo::websocket
