#pragma once

#include <exception>
#include <rondo/http/error.hpp>
#include <rondo/http/response.hpp>
#include <rondo/net/server.hpp>
#include <string>
#include <system_error>

namespace rondo::http::internal {

/// The answer to a request that is at fault.
inline response refusal(std::error_code cause) {
  return response::text(cause.message() + '\n', status_for(cause));
}

/// Reports the exception that is being handled, unless it is only the client's `fault` coming out.
/// True if it did.
inline bool report_unless(lowlevel::server& server, std::error_code fault) noexcept {
  try {
    throw;
  } catch (const std::system_error& known) {
    if (fault && known.code() == fault) return false;
  } catch (...) {  // NOLINT(bugprone-empty-catch): it is reported below.
  }
  server.report(std::current_exception());
  return true;
}

/// The answer for the exception that is being handled. `fault` is the failure of the request's
/// body, if it has one.
inline response error_response(lowlevel::server& server, std::error_code fault) {
  try {
    throw;
  } catch (const status_error& chosen) {
    return response::text(chosen.what() + std::string("\n"), chosen.status());
  } catch (...) {
    return report_unless(server, fault) ? response::standard(500) : refusal(fault);
  }
}

}  // namespace rondo::http::internal
