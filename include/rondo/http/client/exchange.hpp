#pragma once

#include <memory>
#include <optional>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/client/decoded_body.hpp>
#include <rondo/http/client/request.hpp>
#include <rondo/http/content_coding.hpp>
#include <rondo/http/h1/response_parser.hpp>
#include <rondo/io/any_stream.hpp>
#include <string>
#include <utility>

namespace rondo::http::internal {

/// One request and its response, in any version of HTTP, as a `client_response` sees them.
template <class = void>
class client_exchange {
 public:
  client_exchange(client_exchange&&) = delete;
  virtual ~client_exchange() = default;

  /// Ends the awaits on the body, which keep `self` alive until they have unwound.
  static void abandon(const std::shared_ptr<client_exchange>& self) noexcept {
    if (!self) return;
    if (self->decoded_) self->decoded_->waits.close(self);
    self->close_body(self);
  }

  [[nodiscard]] body_reader& body() noexcept {
    if (decoded_) return *decoded_;
    return raw_body();
  }

  /// Has `body` take off `coding`, if the response has that one and no other.
  void decode_body(const content_coding& coding) {
    const auto codings = head.headers.get_list("Content-Encoding");
    if (codings.size() != 1 || !same_name(codings.front(), coding.name)) return;
    decoded_.emplace(raw_body(), coding, describe());
    head.headers.erase("Content-Encoding").erase("Content-Length");
  }

  /// Stops sending, and waits until the request's source is no longer in use.
  virtual task<> end_upload() = 0;

  /// Saves the connection if all of the body is here already.
  virtual void discard_body() {}

  /// Gives the connection that a 101, or a 2xx answer to CONNECT, has taken out of HTTP.
  [[nodiscard]] virtual any_stream take_tunnel() {
    throw usage_error("rondo: the response to " + describe() + " has no tunnel; its status is " +
                      std::to_string(head.status));
  }

  /// Such as `GET http://example.org/page`. The query is left out, since it may hold a secret.
  [[nodiscard]] std::string describe() const {
    return asked.method() + ' ' + asked.url().origin() + asked.url().path();
  }

  client_request asked;
  response_head head;
  int major_version = 1;

 protected:
  explicit client_exchange(client_request&& request) noexcept : asked(std::move(request)) {}

  [[nodiscard]] virtual body_reader& raw_body() noexcept = 0;
  /// `abandon`, for that body.
  virtual void close_body(const std::shared_ptr<const void>& owner) noexcept = 0;

 private:
  std::optional<decoded_body<>> decoded_;
};

}  // namespace rondo::http::internal
