// The HTTP client's row. It asks the server at $BENCH_URL for its hello.

#include <cstdlib>
#include <rondo/http.hpp>
#include <string>

#include "workload.hpp"

namespace {

long done = 0;

rondo::task<> keep_fetching(rondo::http::client client, rondo::http::url url) {
  for (long left = bench::requests / bench::requests_in_flight; left > 0; --left) {
    rondo::http::client_response response = co_await client.get(url);
    const std::string body = co_await response.body().read_all();
    done += body == "Hello, World!" ? 1 : 0;
  }
}

void fetch_all() {
  const char* const url = std::getenv("BENCH_URL");
  rondo::loop host;
  const rondo::http::client client;
  for (long index = 0; index < bench::requests_in_flight; ++index)
    rondo::spawn(keep_fetching, client, rondo::http::url(url != nullptr ? url : ""));
  host.run();
  bench::report(done, bench::requests);
}

}  // namespace

int main(int argc, char** argv) { return bench::main(argc, argv, {{"client", fetch_all}}); }
