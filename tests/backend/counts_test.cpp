// Holds the counts that speed depends on. The linker sends operator new and the calls that enter
// the kernel through the wrappers below.

#include <rondo/http.hpp>
#include <rondo/rondo.hpp>

#include "support/sockets.hpp"
#include "support/test.hpp"

namespace {

struct counts {
  long allocations = 0;
  long system_calls = 0;
};

thread_local counts so_far;

}  // namespace

// No wrapped function has more than seven parameters, each of which fits a register or a slot.
#define COUNTED(name, counter)                                                            \
  extern "C" long __real_##name(long, long, long, long, long, long, long);                \
  extern "C" long __wrap_##name(long a, long b, long c, long d, long e, long f, long g) { \
    ++so_far.counter;                                                                     \
    return __real_##name(a, b, c, d, e, f, g);                                            \
  }

COUNTED(_Znwm, allocations)
COUNTED(recv, system_calls)
COUNTED(send, system_calls)
COUNTED(sendmsg, system_calls)
COUNTED(epoll_wait, system_calls)
COUNTED(epoll_ctl, system_calls)
COUNTED(syscall, system_calls)
COUNTED(io_uring_submit_and_wait, system_calls)
COUNTED(io_uring_submit_and_wait_timeout, system_calls)
COUNTED(io_uring_submit_and_get_events, system_calls)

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
  // Each round is 256 sends and receives. The ring takes them in a few batches, though the kernel
  // hands back only 20 deferred completions a call; epoll makes each call once.
  const bool ring = rondo::loop::current().backend() == rondo::backend::io_uring;
  CHECK(spent.system_calls > rounds);
  CHECK(spent.system_calls <= rounds * (ring ? 12 : 4 * connections + 8));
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
