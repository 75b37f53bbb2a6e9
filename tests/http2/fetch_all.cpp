// fetch_all ROOTS.pem COUNT URL [BODY]: asks that many times at once, and prints each response's
// version, status and size.

#include <iostream>
#include <rondo/http2.hpp>
#include <rondo/https.hpp>
#include <string>
#include <vector>

namespace {

namespace http = rondo::http;

rondo::task<> fetch(const http::client& client, std::string url, std::string body) {
  rondo::task<http::client_response> asking =
      body.empty() ? client.get(url) : client.post(url, body, "text/plain");
  http::client_response answer = co_await asking;
  const std::string content = co_await answer.body().read_all();
  std::cout << answer.major_version() << ' ' << answer.status() << ' ' << content.size() << '\n';
}

rondo::task<> fetch_all(std::vector<std::string> arguments) {
  const rondo::tls::client_context roots({.ca_file = arguments.at(0)});
  const rondo::https::client client(roots, {.protocol = rondo::http2::prior_knowledge});
  arguments.resize(4);
  std::vector<rondo::task<>> all;
  while (all.size() < std::stoul(arguments[1]))
    all.push_back(fetch(client, arguments[2], arguments[3]));
  co_await rondo::when_all(all);
}

}  // namespace

int main(int argc, char** argv) {
  rondo::run(fetch_all, std::vector<std::string>(argv + 1, argv + argc));
}
