#include <atomic>
#include <rondo/fs.hpp>
#include <rondo/io.hpp>
#include <rondo/net.hpp>
#include <rondo/pool.hpp>
#include <rondo/sync.hpp>

#include "support/child.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

using rondo::socket_address;
using rondo::tcp_listener;
using rondo::tcp_stream;
using test::outcome_of;
using address_list = std::vector<socket_address>;

namespace {

class mock_resolver {
 public:
  explicit mock_resolver(rondo::resolver mock) { rondo::set_resolver(std::move(mock)); }
  explicit mock_resolver(const std::vector<const char*>& hosts)
      : mock_resolver([hosts](const std::string& /*name*/) { return answer(hosts); }) {}
  mock_resolver(mock_resolver&&) = delete;
  ~mock_resolver() { rondo::set_resolver({}); }

 private:
  static task<address_list> answer(std::vector<const char*> hosts) {
    address_list found;
    for (const char* const host : hosts) found.emplace_back(host, 1);
    co_return found;
  }
};

/// Lookups that block until the gate is opened.
struct gate {
  static rondo::resolver resolver(const std::shared_ptr<gate>& shared) {
    return rondo::blocking_resolver([shared](const std::string& /*name*/) {
      ++shared->entered;
      shared->open.wait(false);
      return address_list{socket_address("127.0.0.1", 0)};
    });
  }

  [[nodiscard]] task<> until_entered(int count) const {
    while (entered < count) co_await rondo::sleep(1ms);
  }

  void release() {
    open = true;
    open.notify_all();
  }

  std::atomic<int> entered = 0;
  std::atomic<bool> open = false;
};

task<> abandon_a_lookup(std::shared_ptr<gate> stuck) {
  const mock_resolver mock(gate::resolver(stuck));
  co_await rondo::when_any(rondo::resolve("stuck.test"), stuck->until_entered(1));
}

}  // namespace

LOOP_TEST("localhost resolves both ways") {
  const address_list found = co_await rondo::resolve("localhost", 80);
  const std::string name = co_await rondo::reverse_resolve(socket_address("127.0.0.1", 0));
  CHECK(std::count(found.begin(), found.end(), socket_address("127.0.0.1", 80)) == 1);
  CHECK_THAT(name, has("localhost"));
}

LOOP_TEST("a numeric host needs no resolver, and a failed lookup names the host") {
  const std::string with_nul("localhost\0x", 11);
  const auto cut = co_await outcome_of(rondo::resolve(with_nul));
  CHECK_THAT(cut.what, has("NUL"));
  const mock_resolver mock(std::vector<const char*>{});
  const address_list numeric = co_await rondo::resolve("[::1]", 7);
  const auto unknown = co_await outcome_of(tcp_stream::connect("unknown.test", 7));
  CHECK((numeric == address_list{socket_address("::1", 7)}));
  CHECK(unknown.code == std::error_code(EAI_NONAME, rondo::dns_category()));
  CHECK_THAT(unknown.what, has("resolve unknown.test: "));
}

LOOP_TEST("100 stuck lookups delay nothing else, and honour their timeouts") {
  const auto stuck = std::make_shared<gate>();
  const mock_resolver mock(gate::resolver(stuck));
  std::vector<rondo::job<address_list>> lookups(100);
  for (auto& lookup : lookups) lookup = rondo::spawn([] { return rondo::resolve("slow.test"); });
  co_await stuck->until_entered(16);
  const std::string version = co_await rondo::fs::read_file("/proc/version");
  const int answer = co_await rondo::blocking([] { return 42; });
  const auto pair = co_await test::connect_pair();
  CHECK((version.starts_with("Linux") && answer == 42 && pair.client.is_open()));
  const auto queued = co_await outcome_of(rondo::with_timeout(1ms, rondo::resolve("slow.test")));
  CHECK(queued.code == errc::timed_out);
  // A timeout is a cancellation, and these include the lookups that are running.
  for (auto& lookup : lookups) {
    lookup.cancel();
    const auto ended = co_await rondo::as_result(lookup);
    CHECK(ended.error() == std::errc::operation_canceled);
  }
  stuck->release();
}

TEST_CASE("a stuck lookup holds up neither the loop's end nor the exit, and may end late") {
  const auto stuck = std::make_shared<gate>();
  rondo::run(abandon_a_lookup, stuck);
  stuck->release();
  while (stuck.use_count() > 1) std::this_thread::yield();
  const auto ended = test::in_child([] { rondo::run(abandon_a_lookup, std::make_shared<gate>()); });
  CHECK(ended.status == 0);
}

TEST_CASE("the addresses that are raced alternate between the families") {
  const socket_address a("::1", 1);
  const socket_address b("::1", 2);
  const socket_address c("::1", 3);
  const socket_address x("127.0.0.1", 4);
  const socket_address y("127.0.0.1", 5);
  CHECK((rondo::detail::interleave_families({a, b, c, x, y}) == address_list{a, x, b, y, c}));
}

LOOP_TEST("connect passes over an address that refuses, and reports it if all do") {
  auto listener = test::listen_on_loopback();
  const std::uint16_t port = listener.local_address().port();
  const mock_resolver mock(std::vector{"127.0.0.2", "127.0.0.1"});
  const tcp_stream client = co_await tcp_stream::connect("two.test", port);
  CHECK(client.peer_address() == listener.local_address());
  listener.close();
  const auto refused = co_await outcome_of(tcp_stream::connect("two.test", port));
  CHECK(refused.what == "connect two.test:" + std::to_string(port) + ": Connection refused");
}

LOOP_TEST("connect starts the next address after 250 ms of silence") {
  // With its backlog full, a listener ignores further handshakes.
  auto silent = tcp_listener::bind("127.0.0.2", 0, {.backlog = 0});
  const tcp_stream filler = co_await tcp_stream::connect(silent.local_address());
  co_await rondo::wait_readable(silent.native_handle());
  const auto listener = tcp_listener::bind("127.0.0.1", silent.local_address().port());
  const mock_resolver mock(std::vector{"127.0.0.2", "127.0.0.1"});
  const auto began = rondo::now();
  const tcp_stream client = co_await tcp_stream::connect("two.test", silent.local_address().port());
  CHECK(client.peer_address() == listener.local_address());
  CHECK(rondo::now() - began >= 250ms);
}

LOOP_TEST("a name that cannot be looked up fails in the resolver's category") {
  // No query can hold so long a label, so none is sent.
  const test::outcome ended = co_await outcome_of(rondo::resolve(std::string(300, 'x')));
  CHECK(std::string(ended.code.category().name()) == "dns");
  CHECK_THAT(ended.what, has("resolve xxx"));
}

TEST_CASE("a listener that is bound by name takes its IPv4 address") {
  CHECK(tcp_listener::bind("localhost", 0).local_address().host() == "127.0.0.1");
}
