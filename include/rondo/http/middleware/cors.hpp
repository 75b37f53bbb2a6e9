#pragma once

#include <chrono>
#include <optional>
#include <rondo/http/negotiation.hpp>
#include <rondo/http/origin_list.hpp>
#include <rondo/http/server/router.hpp>
#include <string>
#include <string_view>
#include <type_traits>

namespace rondo::http {

/// Each list has commas between its members. `*` stands for all.
struct cors_options {
  /// See `origin_list`.
  std::string_view origins{};
  /// Beside GET, HEAD and POST, which browsers send without asking.
  std::string_view methods{};
  /// The fields that a page may set, beside those that browsers always allow. To send JSON, it
  /// needs Content-Type.
  std::string_view headers{};
  /// The response's fields that a page may read, beside those that browsers always show.
  std::string_view expose{};
  /// Whether a page may read the responses to requests with cookies.
  bool credentials = false;
  /// How long a browser may keep the answer to a preflight.
  std::chrono::seconds max_age = std::chrono::minutes(10);
};
static_assert(std::is_trivially_copyable_v<cors_options>);

/// Middleware that lets pages of other origins use this server, as the Fetch standard defines. It
/// answers preflights itself, so put it ahead of any that wants credentials.
class cors {
 public:
  explicit cors(const cors_options& options = {}) : origins_(options.origins) {
    if (options.credentials && origins_.allows_all())
      throw usage_error("rondo: cors with credentials needs named origins, and not *");
    allowed_.add("Methods", "GET, HEAD, POST")
        .add("Methods", options.methods)
        .add("Headers", options.headers);
    if (options.credentials) granted_.add("Access-Control-Allow-Credentials", "true");
    if (!options.expose.empty()) granted_.add("Access-Control-Expose-Headers", options.expose);
    max_age_ = std::to_string(options.max_age.count());
  }

  template <class = void>
  task<response> operator()(request& asked, next rest) const {
    const auto method = asked.headers().get("Access-Control-Request-Method");
    if (method && asked.method() == "OPTIONS" && asked.headers().contains("Origin"))
      co_return preflight(asked, *method);
    try {
      response reply = co_await rest(asked);
      grant(asked, reply);
      co_return reply;
    } catch (...) {
      // Without this, a page could not even read the status of the server's error response.
      asked.on_response([self = *this, &asked](response& reply) { self.grant(asked, reply); });
      throw;
    }
  }

 private:
  void grant(const request& asked, response& reply) const {
    const std::optional<std::string_view> origin = asked.headers().get("Origin");
    if (!origins_.allows_all()) add_vary(reply.headers(), "Origin");
    if (!origins_.allows_all() && !(origin && origins_.allows(*origin))) return;
    reply.headers().set("Access-Control-Allow-Origin", origins_.allows_all() ? "*" : *origin);
    for (const field each : granted_) reply.headers().set(each.name, each.value);
  }

  [[nodiscard]] response preflight(const request& asked, std::string_view method) const {
    const std::string_view origin = *asked.headers().get("Origin");
    if (!origins_.allows(origin)) return refusal("origin", origin);
    if (!lists("Methods", method)) return refusal("method", method);
    std::string names;
    for (const std::string_view name : asked.headers().get_list("Access-Control-Request-Headers")) {
      if (!lists("Headers", name)) return refusal("header", name);
      names.append(names.empty() ? "" : ", ").append(name);
    }
    response reply = response(204)
                         .with("Access-Control-Allow-Methods", method)
                         .with("Access-Control-Max-Age", max_age_);
    if (!names.empty()) reply.headers().add("Access-Control-Allow-Headers", names);
    grant(asked, reply);
    return reply;
  }

  [[nodiscard]] bool lists(std::string_view list, std::string_view member) const noexcept {
    return allowed_.has_token(list, member) || allowed_.has_token(list, "*");
  }

  static response refusal(const std::string& what, std::string_view value) {
    return response::text("CORS does not allow the " + what + ' ' + internal::quote(value) + '\n',
                          403);
  }

  origin_list origins_;
  /// The lists of methods and headers, as fields.
  headers allowed_;
  /// What every response to an allowed origin gets.
  headers granted_;
  std::string max_age_;
};

}  // namespace rondo::http
