#pragma once

#include <exception>
#include <rondo/http/error.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/response.hpp>
#include <rondo/http/server/service.hpp>
#include <string>
#include <system_error>

namespace rondo::http::internal {

/// The answer to a request that is at fault.
inline response refusal(std::error_code cause) {
  return response::text(cause.message() + '\n', refusal_status(cause));
}

/// Reports the exception that is being handled, unless it is only the client's fault coming out: a
/// `request_error`, or `fault`. Gives that fault, or nothing if it reported.
inline std::error_code report_unless(service& shared, const request& asked,
                                     std::error_code fault) noexcept {
  try {
    throw;
  } catch (const request_error& known) {
    return known.code();
  } catch (const std::system_error& known) {
    if (fault && known.code() == fault) return fault;
  } catch (...) {  // NOLINT(bugprone-empty-catch): it is reported below.
  }
  shared.report(std::current_exception(), &asked);
  return {};
}

/// The answer for the exception that is being handled.
inline response error_response(service& shared, request& asked) {
  try {
    throw;
  } catch (const status_error& chosen) {
    return response::text(chosen.what() + std::string("\n"), chosen.status());
  } catch (...) {
    const std::error_code fault = report_unless(shared, asked, asked.body().failure());
    return fault ? refusal(fault) : response::standard(500);
  }
}

}  // namespace rondo::http::internal
