#include <rondo/https.hpp>
#include <rondo/io.hpp>
#include <stdexcept>
#include <string>

#include "support/command_line.hpp"
#include "support/trust.hpp"

namespace {

constexpr const char* usage = R"(usage: http_get URL [--cacert FILE]
Writes the body of an http or https URL to stdout, following redirects. It fails unless the status
is 2xx and the whole body arrives. --cacert names PEM certificates to trust in place of the system's.)";

rondo::task<> http_get(rondo::http::url address, rondo::tls::client_context roots) {
  const rondo::https::client client(roots);
  rondo::http::client_response response = co_await client.get(address);
  if (!response.ok())
    throw std::runtime_error(response.url().to_string() + " answered " +
                             std::to_string(response.status()) + ' ' + response.reason());
  co_await rondo::copy(response.body(), rondo::standard_output());
}

int start(example::command_line& arguments) {
  const rondo::tls::client_context roots = example::trusted_roots(arguments);
  const rondo::http::url address = arguments.operand("URL");
  arguments.finish();
  rondo::run(http_get, address, roots);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
