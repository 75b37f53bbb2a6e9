#pragma once

#include <optional>
#include <rondo/tls.hpp>
#include <stdexcept>
#include <string>

#include "command_line.hpp"

namespace example {

/// Takes `--cacert`, without which the system's roots are trusted.
inline rondo::tls::client_context trusted_roots(command_line& arguments) {
  const std::optional<std::string> file = arguments.option("--cacert");
  if (file && file->empty()) throw std::invalid_argument("--cacert needs a value");
  return rondo::tls::client_context({.ca_file = file, .alpn = "http/1.1"});
}

}  // namespace example
