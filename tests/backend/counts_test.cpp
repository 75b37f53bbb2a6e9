// Holds the counts that speed depends on.

#include <rondo/http.hpp>
#include <rondo/rondo.hpp>

#include "faults/faults.hpp"
#include "support/http.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

using faults::counts;
using faults::so_far;

namespace {

constexpr long connections = 64;
constexpr long rounds = 50;

task<> converse(rondo::tcp_stream* client, std::string_view question, std::string_view ending,
                long* answers) {
  for (long round = 0; round < rounds; ++round) {
    co_await client->write(question);
    const rondo::buffer answer = co_await client->receive();
    *answers += answer.view().ends_with(ending) ? 1 : 0;
  }
}

/// What clients and server together spend on the exchanges that follow a warm-up.
task<counts> steady_state(rondo::tcp_listener& listener, task<> server, std::string_view question,
                          std::string_view ending) {
  auto serving = rondo::spawn([&server] { return std::move(server); });
  std::vector<rondo::tcp_stream> clients;
  while (clients.size() < connections)
    clients.push_back(co_await rondo::tcp_stream::connect(listener.local_address()));
  long answers = 0;
  counts spent;
  for (int pass = 0; pass < 3; ++pass) {
    so_far = {};
    co_await rondo::with_group([&](rondo::group& all) {
      for (rondo::tcp_stream& each : clients)
        all.spawn(converse, &each, question, ending, &answers);
    });
    spent = so_far;
  }
  CHECK(answers == 3 * connections * rounds);
  clients.clear();
  listener.close();
  co_await serving;
  co_return spent;
}

void check_counts(counts spent) {
  // AddressSanitizer turns the cache off, and that the count then works is worth knowing.
  CHECK((spent.allocations == 0) != rondo::detail::block_cache::address_sanitizer);
  // Each round is 128 sends, which are direct calls, and 128 receives. The ring takes those in a
  // few batches, though the kernel hands back only 20 deferred completions a call; epoll makes each
  // once.
  const bool ring = rondo::loop::current().backend() == rondo::backend::io_uring;
  CHECK(spent.system_calls > rounds);
  CHECK(spent.system_calls <= rounds * (ring ? 2 * connections + 12 : 4 * connections + 8));
}

task<rondo::http::response> hello(rondo::http::request& /*request*/) {
  co_return rondo::http::response::text("Hello, World!");
}

}  // namespace

LOOP_TEST("an echo allocates nothing, and its system calls are batched") {
  auto listener = test::listen_on_loopback();
  check_counts(co_await steady_state(listener, rondo::serve(listener, test::echo), "ping", "ping"));
}

LOOP_TEST("a keep-alive request allocates nothing, and its system calls are batched") {
  auto listener = test::listen_on_loopback();
  check_counts(co_await steady_state(listener, rondo::http::serve(listener, hello),
                                     "GET / HTTP/1.1\r\nHost: a\r\n\r\n", "Hello, World!"));
}
