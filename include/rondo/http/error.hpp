#pragma once

#include <cstdint>
#include <exception>
#include <rondo/base/error.hpp>
#include <stdexcept>
#include <string>
#include <system_error>
#include <type_traits>

namespace rondo::http {

/// What can be wrong with a message or an exchange. It is thrown as a `rondo::error`.
enum class errc : std::uint8_t {
  bad_request_line = 1,
  bad_status_line,
  bad_target,
  bad_line_end,
  bad_field,
  bad_host,
  bad_length,
  bad_framing,
  bad_chunk,
  bad_url,
  unsupported_version,
  unsupported_coding,
  unsupported_expectation,
  target_too_long,
  head_too_large,
  body_too_large,
  too_many_redirects,
  insecure_redirect,
  unanswered,
  out_of_budget,
  proxy_refused,
  bad_multipart,
  bad_boundary,
  bad_part_head,
  part_head_too_large,
  too_many_parts,
  not_a_form,
  bad_encoding,
};

/// A handler throws this to answer with `status`, and with `text` as plain text. It is not
/// reported as a failure.
class [[gnu::visibility("default")]] status_error : public std::runtime_error {
 public:
  status_error(int status, const std::string& text) : std::runtime_error(text), status_(status) {
    if (status < 400 || status > 599)
      throw usage_error("rondo: " + std::to_string(status) + " is not the status of an error");
  }
  [[nodiscard]] int status() const noexcept { return status_; }

 private:
  int status_;
};

/// A request's body could not be read, through the client's fault or a limit. If a handler lets it
/// escape, the client gets the status for its code, and it is not reported as a failure.
class [[gnu::visibility("default")]] request_error : public error {
 public:
  using error::error;
};

namespace internal {

struct fault {
  /// What a server answers.
  int status;
  const char* text;
};

constexpr fault explain(errc code) noexcept {
  switch (code) {
    case errc::bad_request_line: return {400, "Malformed request line"};
    case errc::bad_status_line: return {502, "Malformed status line"};
    case errc::bad_target: return {400, "Malformed request target"};
    case errc::bad_line_end: return {400, "A line ends in LF without CR"};
    case errc::bad_field: return {400, "Malformed header field"};
    case errc::bad_host: return {400, "Missing, repeated or malformed Host"};
    case errc::bad_length: return {400, "Repeated or malformed Content-Length"};
    case errc::bad_framing: return {400, "The length of the body is ambiguous"};
    case errc::bad_chunk: return {400, "Malformed chunk"};
    case errc::bad_url: return {400, "Invalid URL"};
    case errc::unsupported_version: return {505, "Unsupported HTTP version"};
    case errc::unsupported_coding: return {501, "Unsupported transfer coding"};
    case errc::unsupported_expectation: return {417, "Unsupported expectation"};
    case errc::target_too_long: return {414, "The request target is too long"};
    case errc::head_too_large: return {431, "The header fields are too large"};
    case errc::body_too_large: return {413, "The body is too large"};
    case errc::out_of_budget: return {503, "The server holds too many requests in memory"};
    case errc::too_many_redirects: return {502, "Too many redirects"};
    case errc::insecure_redirect: return {502, "Redirected from https to http"};
    case errc::proxy_refused: return {502, "The proxy refused the tunnel"};
    case errc::bad_multipart:
      return {400, "A multipart body lacks a boundary line, or has a malformed one"};
    case errc::bad_boundary: return {400, "Missing or malformed boundary in Content-Type"};
    case errc::bad_part_head: return {400, "A part has a malformed head, or no name"};
    case errc::part_head_too_large: return {413, "The head of a part is too large"};
    case errc::too_many_parts: return {413, "The form has too many fields"};
    case errc::not_a_form: return {415, "The Content-Type is not that of the expected form"};
    case errc::bad_encoding: return {502, "Malformed or truncated compressed content"};
    case errc::unanswered:
      return {502,
              "The connection closed without a response; the request was sent and may have taken "
              "effect, so it was not repeated"};
  }
  return {500, "Unknown error"};
}

class errc_category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "rondo.http"; }
  [[nodiscard]] std::string message(int value) const override {
    return explain(static_cast<errc>(value)).text;
  }
};

// Codes compare by the category's address, so every shared object must see the same one.
[[gnu::visibility("default")]] inline const errc_category errc_category_instance;

/// The status that refuses a request which could not be read for this reason.
inline int refusal_status(std::error_code code) noexcept {
  if (code.category() == errc_category_instance)
    return explain(static_cast<errc>(code.value())).status;
  if (code == std::errc::not_enough_memory || code == std::errc::no_buffer_space) return 503;
  return code == std::errc::timed_out ? 408 : 400;
}

}  // namespace internal

/// The status that the server answers with if a handler throws this.
[[nodiscard]] inline int status_for(const std::exception_ptr& failure) noexcept {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const status_error& chosen) {
    return chosen.status();
  } catch (const request_error& fault) {
    return internal::refusal_status(fault.code());
  } catch (...) {  // NOLINT(bugprone-empty-catch): all else is the server's fault.
  }
  return 500;
}

inline std::error_code make_error_code(errc value) noexcept {
  return {static_cast<int>(value), internal::errc_category_instance};
}

}  // namespace rondo::http

template <>
struct std::is_error_code_enum<rondo::http::errc> : std::true_type {};
