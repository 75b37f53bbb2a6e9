#include <optional>
#include <rondo/https.hpp>
#include <string>
#include <utility>

#include "support/site.hpp"

namespace {

namespace http = rondo::http;
namespace tls = rondo::tls;

constexpr const char* usage =
    R"(usage: http_server [--root DIR] [--cert FILE --key FILE] [--stall-ms N] [--grace SECONDS]
                   [--host HOST] [--port PORT]
An HTTP/1.1 server.
)";

rondo::task<> serve(rondo::tcp_listener& listener,
                    const std::optional<tls::server_context>& security, http::router routes) {
  if (security) return rondo::https::serve(listener, *security, std::move(routes));
  return http::serve(listener, std::move(routes));
}

int start(example::command_line& arguments) {
  return example::run_site(arguments, "http/1.1,http/1.0", serve);
}

}  // namespace

int main(int argc, char** argv) {
  return example::main(argc, argv, (std::string(usage) + example::site_usage).c_str(), start);
}
