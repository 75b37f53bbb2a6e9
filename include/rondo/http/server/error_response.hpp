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

/// The client's fault that the exception that is being handled comes from: that of a
/// `request_error`, or `known`. Empty if it is the program's own failure.
inline std::error_code clients_fault(std::error_code known) noexcept {
  try {
    throw;
  } catch (const request_error& thrown) {
    return thrown.code();
  } catch (const std::system_error& thrown) {
    return thrown.code() == known ? known : std::error_code();
  } catch (...) {
    return {};
  }
}

/// The answer for the exception that is being handled.
inline response error_response(service& shared, request& asked) {
  try {
    throw;
  } catch (const status_error& chosen) {
    return response::text(chosen.what() + std::string("\n"), chosen.status());
  } catch (...) {
    if (const std::error_code fault = clients_fault(asked.body().failure())) return refusal(fault);
    shared.report(std::current_exception(), &asked);
    return response::standard(500);
  }
}

}  // namespace rondo::http::internal
