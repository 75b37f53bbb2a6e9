#include <optional>
#include <rondo/http2.hpp>
#include <rondo/https.hpp>
#include <string>
#include <utility>

#include "support/site.hpp"

namespace {

namespace http = rondo::http;
namespace tls = rondo::tls;

constexpr const char* usage =
    R"(usage: http2_server [--root DIR] [--cert FILE --key FILE] [--stall-ms N] [--grace SECONDS]
                    [--host HOST] [--port PORT]
An HTTP/2 and HTTP/1.1 server. A client chooses HTTP/2 by ALPN, or on a plain port by prior knowledge.
)";

rondo::task<> serve(rondo::tcp_listener& listener,
                    const std::optional<tls::server_context>& security, http::router routes) {
  if (!security) return rondo::http2::serve(listener, std::move(routes));
  tls::listener secured(listener, *security);
  return rondo::http2::serve(secured, std::move(routes));
}

int start(example::command_line& arguments) {
  return example::run_site(arguments, rondo::http2::alpn, serve);
}

}  // namespace

int main(int argc, char** argv) {
  return example::main(argc, argv, (std::string(usage) + example::site_usage).c_str(), start);
}
