#include <rondo/net.hpp>
#include <rondo/sync.hpp>
#include <set>

#include "support/data.hpp"
#include "support/sim.hpp"

using rondo::tcp_stream;
using test::outcome_of;

namespace {

task<tcp_stream> dial(const char* host) {
  co_await rondo::sleep(1ms);
  co_return co_await tcp_stream::connect(host, 7);
}

task<bool> echoes_within(tcp_stream& peer, rondo::delay limit) {
  const auto got = co_await rondo::as_result(rondo::with_timeout(limit, peer.receive()));
  co_return got && got->view() == "x";
}

task<> say_goodbye_when_unwound() {
  auto listener = rondo::tcp_listener::bind("::", 7);
  tcp_stream peer = co_await listener.accept();
  CHECK(peer.peer_address().host() == "::ffff:10.0.0.1");
  try {
    co_await test::stay_up();
  } catch (const rondo::cancelled&) {
    static_cast<void>(peer.try_write("goodbye"));
  }
  co_await rondo::shield(test::write_and_shut_down(peer, "really"));
}

task<> collect(std::shared_ptr<std::vector<int>> heard) {
  auto socket = rondo::udp_socket::bind("0.0.0.0", 53);
  std::string room(8, ' ');
  while (true) {
    const auto got = co_await socket.receive_from(room);
    heard->push_back(std::stoi(room.substr(0, got.size)));
  }
}

task<> send_numbers(sim::host& to, int count) {
  auto socket = rondo::udp_socket::bind("0.0.0.0", 0);
  for (int number = 0; number < count; ++number) {
    co_await rondo::sleep(1ms);
    const std::string text = std::to_string(number);
    co_await socket.send_to(text, to.address(53));
  }
  co_await rondo::sleep(1s);
}

}  // namespace

SIM_TEST("a link has its latency, and reads split without losing a byte", 10) {
  sim::host& server = world.start("server", test::echo_on, std::uint16_t{7});
  world.set_link(world.own_host(), server, {.latency = 50ms, .jitter = 0ms, .split_reads = 1});
  tcp_stream peer = co_await dial("server");
  const rondo::time_point start = rondo::now();
  co_await peer.write("x");
  const bool echoed = co_await echoes_within(peer, 1s);
  CHECK((echoed && rondo::now() - start == 100ms));
  world.set_link(world.own_host(), server, {.loss = 0.2, .split_reads = 1});
  const std::string bytes = test::noise(400'000);
  const auto got =
      co_await rondo::when_all(test::read_to_end(peer), test::write_and_shut_down(peer, bytes));
  const bool same = std::get<0>(got) == bytes;
  CHECK(same);
}

SIM_TEST("TCP waits out a partition or a hold, either way or one", 10) {
  sim::host& self = world.own_host();
  sim::host& server = world.start("server", test::echo_on, std::uint16_t{7});
  tcp_stream peer = co_await dial("server");
  for (const char fault : {'p', 'o', 'h'}) {
    if (fault == 'p') world.partition(self, server);
    if (fault == 'o') world.partition_one_way(server, self);
    if (fault == 'h') world.hold(self, server);
    co_await peer.write("x");
    const bool during = co_await echoes_within(peer, 10s);
    fault == 'h' ? world.release(self, server) : world.heal();
    const bool after = co_await echoes_within(peer, fault == 'h' ? 5ms : 11s);
    CHECK((!during && after));
  }
  world.reset_connections(server, self);
  const test::outcome ended = co_await outcome_of(peer.receive());
  CHECK(ended.code == std::errc::connection_reset);
}

SIM_TEST("a connect, a write and an idle connection time out when Linux's do", 3) {
  sim::host& server = world.start("server", test::echo_on, std::uint16_t{7});
  tcp_stream idle = co_await dial("server");
  tcp_stream busy = co_await dial("server");
  world.partition(world.own_host(), server);
  co_await busy.write("x");
  const auto nobody = rondo::socket_address("192.0.2.1", 7);
  const auto times_out_at = [&world](auto awaited, std::chrono::seconds when) -> task<> {
    const test::outcome ended = co_await outcome_of(std::move(awaited));
    CHECK(ended.code == std::error_code(ETIMEDOUT, std::system_category()));
    CHECK(std::chrono::floor<std::chrono::seconds>(world.elapsed()) == when);
  };
  co_await rondo::when_all(times_out_at(idle.receive(), 120s), times_out_at(busy.receive(), 924s),
                           times_out_at(tcp_stream::connect(server.address(7)), 127s),
                           times_out_at(tcp_stream::connect(nobody), 127s));
}

SIM_TEST("a crashed host says nothing, and resets its old connections once it is back", 10) {
  sim::host& server = world.start("server", say_goodbye_when_unwound);
  tcp_stream peer = co_await dial("server");
  co_await rondo::sleep(1s);
  server.crash();
  co_await peer.write("x");
  const test::outcome silent = co_await outcome_of(rondo::with_timeout(10s, peer.receive()));
  server.restart();
  const test::outcome back = co_await outcome_of(peer.receive());
  CHECK(silent.code == errc::timed_out);
  CHECK(back.code == std::errc::connection_reset);
}

SIM_TEST("each host has its own loopback and ports, and none is the real machine's", 1) {
  const auto local = []() -> task<> {
    auto listener = rondo::tcp_listener::bind("localhost", 7);
    co_await rondo::serve(listener, test::echo);
  };
  world.start("server", local);
  const test::outcome far = co_await outcome_of(dial("server"));
  const test::outcome near = co_await outcome_of(dial("127.0.0.1"));
  CHECK((far.code == std::errc::connection_refused && near.code == far.code));
  CHECK_THROWS_WITH(rondo::tcp_listener::bind("10.0.0.2", 7), has("Cannot assign"));
  const auto listener = rondo::tcp_listener::bind("::1", 7);
  const tcp_stream own = co_await dial("::1");
  CHECK(own.peer_address().to_string() == "[::1]:7");
  CHECK((::listen(own.native_handle(), 1) < 0 && errno == ENOTSOCK));
}

SIM_TEST("datagrams are lost, repeated and reordered as the link says", 3) {
  const auto heard = std::make_shared<std::vector<int>>();
  sim::host& self = world.own_host();
  sim::host& server = world.start("server", collect, heard);
  world.set_link(self, server, {.jitter = 0ms});
  co_await send_numbers(server, 200);
  CHECK((heard->size() == 200 && std::ranges::is_sorted(*heard)));
  heard->clear();
  world.set_link(self, server, {.jitter = 10ms, .loss = 0.2, .duplication = 0.2});
  co_await send_numbers(server, 500);
  const std::size_t distinct = std::set(heard->begin(), heard->end()).size();
  CHECK((distinct > 350 && distinct < 450 && heard->size() > distinct + 40));
  CHECK(!std::ranges::is_sorted(*heard));
  heard->clear();
  world.set_link(self, server, {});
  world.partition(self, server);
  co_await send_numbers(server, 5);
  world.heal(self, server);
  world.hold(self, server);
  co_await send_numbers(server, 3);
  CHECK(heard->empty());
  world.release(self, server);
  co_await rondo::sleep(1ms);
  CHECK(heard->size() == 3);
}

namespace {

task<> hear_one(std::shared_ptr<std::string> heard) {
  auto listener = rondo::tcp_listener::bind("0.0.0.0", 7);
  tcp_stream peer = co_await listener.accept();
  *heard = co_await test::read_to_end(peer);
}

}  // namespace

SIM_TEST("what a closed socket sent arrives after a hold or a long partition", 20) {
  const auto heard = std::make_shared<std::string>();
  sim::host& server = world.start("server", hear_one, heard);
  co_await rondo::sleep(1s);
  {
    tcp_stream client = co_await tcp_stream::connect("server", 7);
    world.seed() % 2 == 0 ? world.hold(server, world.own_host())
                          : world.partition(server, world.own_host());
    co_await client.write("hi");
  }
  co_await rondo::sleep(70s);
  world.release(server, world.own_host());
  world.heal();
  co_await server;
  REQUIRE(*heard == "hi");
}
