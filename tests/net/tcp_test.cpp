#include <netinet/tcp.h>

#include <array>
#include <rondo/net.hpp>
#include <rondo/sync.hpp>
#include <span>
#include <thread>

#include "faults/faults.hpp"
#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

using rondo::tcp_listener;
using rondo::tcp_stream;
using test::outcome_of;

namespace {

task<> exchange_over(std::string host) {
  auto listener = tcp_listener::bind(host, 0);
  tcp_stream client = co_await tcp_stream::connect(host, listener.local_address().port());
  tcp_stream server = co_await listener.accept();
  CHECK(client.peer_address() == server.local_address());
  CHECK(server.peer_address() == client.local_address());
  CHECK(server.local_address().host() == host);
  CHECK((client.no_delay() && server.no_delay()));
  co_await test::write_and_shut_down(client, "ping");
  const std::string received = co_await test::read_to_end(server);
  CHECK(received == "ping");
}

task<> write_frame(tcp_stream* sink, std::string frame) { co_await sink->write(frame); }

}  // namespace

LOOP_TEST("a connection carries bytes over IPv4 and IPv6") {
  co_await exchange_over("127.0.0.1");
  if (test::has_ipv6()) co_await exchange_over("::1");
}

LOOP_TEST("a refused connect names its peer, at once, under a long timeout") {
  const rondo::socket_address gone = test::listen_on_loopback().local_address();
  const auto ended = co_await outcome_of(rondo::with_timeout(24h, tcp_stream::connect(gone)));
  CHECK(ended.code == std::errc::connection_refused);
  CHECK(ended.what == "connect " + gone.to_string() + ": Connection refused");
}

LOOP_TEST("reads and writes take any contiguous bytes") {
  auto pair = co_await test::connect_pair();
  const std::array<std::byte, 2> raw{std::byte{'c'}, std::byte{0}};
  const char* const pointer = "d";
  co_await pair.client.write("a\0b");
  co_await pair.client.write(std::span(raw));
  co_await pair.client.write(pointer);
  co_await pair.client.write("");
  std::vector<std::byte> into(16);
  std::size_t count = 0;
  while (count < 6) count += co_await pair.server.read(std::span(into).subspan(count));
  CHECK(rondo::const_bytes(into.data(), count).view() == std::string_view("a\0bc\0d", 6));
}

LOOP_TEST("a vectored write sends its pieces in order, however many and large") {
  auto pair = co_await test::connect_pair();
  auto received = rondo::spawn([&] { return test::read_to_end(pair.server); });
  const std::string large = test::noise(8 << 20);
  std::vector<std::string> pieces;
  std::string expected = "head" + large + "tail";
  for (std::size_t index = 0; index < 3000; ++index)
    expected += pieces.emplace_back(test::noise(index % 7 * 500, index));
  co_await pair.client.write("head", "", large, std::string_view("tail"));
  co_await pair.client.write(pieces);
  co_await pair.client.shutdown();
  const bool same = co_await received == expected;
  CHECK(same);
}

LOOP_TEST("concurrent writes go out whole and in await order, and a shutdown follows them") {
  auto pair = co_await test::connect_pair();
  pair.client.set_send_buffer_size(4096);
  std::string expected;
  for (std::size_t index = 0; index < 8; ++index) {
    expected += test::noise(100 << 10, index);
    rondo::spawn(write_frame, &pair.client, test::noise(100 << 10, index));
  }
  auto shut = rondo::spawn([&] { return pair.client.shutdown(); });
  const bool same = co_await test::read_to_end(pair.server) == expected;
  CHECK(same);
  co_await shut;
}

LOOP_TEST("a write that is cancelled part-way fails all later writes") {
  auto pair = co_await test::connect_pair();
  const std::string large = test::noise(32 << 20);
  auto first = rondo::spawn([&] { return rondo::with_timeout(20ms, pair.client.write(large)); });
  const auto second = co_await outcome_of(pair.client.write("whole"));
  CHECK(second.code == errc::torn_write);
  const auto timed = co_await rondo::as_result(first);
  CHECK(timed.error() == errc::timed_out);
  co_await pair.client.shutdown();
  const std::string received = co_await test::read_to_end(pair.server);
  CHECK((!received.empty() && large.starts_with(received)));
}

LOOP_TEST("a write that is cancelled before its turn has no effect") {
  auto pair = co_await test::connect_pair();
  const std::string large = test::noise(32 << 20);
  auto first = rondo::spawn([&] { return pair.client.write(large); });
  const auto second = co_await outcome_of(rondo::with_timeout(1ms, pair.client.write("never")));
  CHECK(second.code == errc::timed_out);
  auto third = rondo::spawn([&] { return test::write_and_shut_down(pair.client, "end"); });
  const bool same = co_await test::read_to_end(pair.server) == large + "end";
  CHECK(same);
  co_await rondo::when_all(first, third);
}

LOOP_TEST("write_some gives exact progress under timeouts") {
  auto pair = co_await test::connect_pair();
  const std::string large = test::noise(32 << 20);
  std::string_view rest = large;
  while (const auto sent =
             co_await rondo::as_result(rondo::with_timeout(20ms, pair.client.write_some(rest))))
    rest.remove_prefix(*sent);
  REQUIRE(!rest.empty());
  auto finish = rondo::spawn([&] { return test::write_and_shut_down(pair.client, rest); });
  const bool same = co_await test::read_to_end(pair.server) == large;
  CHECK(same);
  co_await finish;
}

LOOP_TEST("closing or destroying a socket ends its reader and the peer's stream") {
  for (const bool destroy : {false, true}) {
    auto pair = co_await test::connect_pair();
    auto reading = rondo::spawn([&] { return outcome_of(pair.server.receive()); });
    co_await rondo::immediate();
    if (destroy) {
      pair.server = {};
    } else {
      co_await pair.server.close();
      CHECK(rondo::current_phase() == phase::close);
      CHECK(reading.done());
    }
    const std::string seen_by_peer = co_await test::read_to_end(pair.client);
    CHECK(seen_by_peer.empty());
    const auto ended = co_await reading;
    CHECK(ended.code == errc::closed);
    CHECK_THAT(ended.what, has("read " + pair.client.local_address().to_string()));
  }
}

LOOP_TEST("the kernel has let go of a read's buffer when the read ends") {
  auto pair = co_await test::connect_pair();
  std::string into = "....";
  const auto timed = co_await rondo::as_result(rondo::with_timeout(1ms, pair.server.read(into)));
  REQUIRE(timed.error() == errc::timed_out);
  co_await test::write_and_shut_down(pair.client, "late");
  const std::string received = co_await test::read_to_end(pair.server);
  CHECK(received == "late");
  CHECK(into == "....");
}

LOOP_TEST("a socket that reuses a number gets none of the old one's bytes or wake-ups") {
  faults::spare_this_loop();
  auto old_pair = co_await test::connect_pair();
  auto new_pair = co_await test::connect_pair();
  auto stale_read = rondo::spawn([&] { return outcome_of(old_pair.client.receive()); });
  co_await rondo::immediate();
  REQUIRE(::send(old_pair.server.native_handle(), "stale", 5, 0) == 5);

  const int number = old_pair.client.native_handle();
  auto queued = rondo::spawn([&] { return old_pair.client.write("old"); });
  old_pair.client.close();
  auto reused = tcp_stream::adopt(
      rondo::unique_fd(::dup3(new_pair.client.native_handle(), number, O_CLOEXEC)));
  const auto woken = co_await rondo::as_result(rondo::with_timeout(10ms, reused.receive()));
  CHECK(woken.error() == errc::timed_out);
  co_await test::write_and_shut_down(reused, "new");
  const std::string at_new = co_await test::read_to_end(new_pair.server);
  const std::string at_old = co_await test::read_to_end(old_pair.server);
  CHECK(at_new == "new");
  CHECK(at_old == "old");
  co_await rondo::when_all(queued, stale_read);
}

LOOP_TEST("a read succeeds if its data came in time, though the loop stalled past the timeout") {
  faults::spare_this_loop();
  auto pair = co_await test::connect_pair();
  auto reading = rondo::spawn([&] { return rondo::with_timeout(200ms, pair.server.receive()); });
  co_await rondo::immediate();
  REQUIRE(::send(pair.client.native_handle(), "in time", 7, 0) == 7);
  ::usleep(250'000);
  const rondo::buffer received = co_await reading;
  CHECK(received.view() == "in time");
}

LOOP_TEST("a read that had to wait resumes in the poll phase") {
  auto pair = co_await test::connect_pair();
  auto writing = rondo::spawn([&]() -> task<> {
    co_await rondo::sleep(2ms);
    co_await pair.client.write("x");
  });
  const rondo::buffer received = co_await pair.server.receive();
  CHECK(rondo::current_phase() == phase::poll);
  co_await writing;
}

LOOP_TEST("writing to a peer that has gone is an error, not a signal") {
  for (const bool vectored : {false, true}) {
    auto pair = co_await test::connect_pair();
    pair.server.reset();
    test::outcome ended;
    while (ended.code != std::errc::broken_pipe) {
      if (vectored)
        ended = co_await outcome_of(pair.client.write("a", "b"));
      else
        ended = co_await outcome_of(pair.client.write("a"));
    }
    CHECK(rondo::is_disconnect(ended.code));
  }
  struct sigaction disposition{};
  ::sigaction(SIGPIPE, nullptr, &disposition);
  CHECK(disposition.sa_handler == SIG_DFL);
}

LOOP_TEST("a large write to a peer that has half-closed waits for room") {
  auto pair = co_await test::connect_pair();
  co_await pair.server.shutdown();
  const std::string large = test::noise(16 << 20);
  auto writing = rondo::spawn([&] { return test::write_and_shut_down(pair.client, large); });
  co_await rondo::sleep(20ms);
  const bool same = co_await test::read_to_end(pair.server) == large;
  CHECK(same);
  co_await writing;
}

LOOP_TEST("a socket that always has data does not starve a ticker or another client") {
  auto flood = co_await test::connect_pair();
  auto quiet = co_await test::connect_pair();
  co_await flood.client.write(std::string(50'000, 'x'));
  std::size_t read = 0;
  auto glutton = rondo::spawn([&]() -> task<> {
    std::array<char, 1> byte{};
    for (;; ++read) co_await flood.server.read(byte);
  });
  rondo::spawn(test::echo, std::move(quiet.server));
  co_await rondo::sleep_until(rondo::now());
  co_await quiet.client.write("served");
  const rondo::buffer answer = co_await quiet.client.receive();
  CHECK(answer.view() == "served");
  CHECK(read < 50'000);
  glutton.cancel();
  co_await outcome_of(std::move(glutton));
}

VIRTUAL_TEST("an idle timeout counts only time spent waiting with nothing moving") {
  auto pair = co_await test::connect_pair();
  pair.server.set_idle_timeout(10s);
  co_await rondo::sleep(1h);
  const auto start = rondo::now();
  auto reading = rondo::spawn([&] { return outcome_of(pair.server.receive()); });
  co_await rondo::sleep(9s);
  co_await pair.server.write("progress the other way");
  const auto ended = co_await reading;
  CHECK(ended.code == errc::timed_out);
  CHECK(rondo::now() - start == 19s);
  co_await pair.client.write("still usable");
  const rondo::buffer received = co_await pair.server.receive();
  CHECK(received.view() == "still usable");
}

LOOP_TEST("socket options reach the kernel") {
  auto pair = co_await test::connect_pair();
  pair.client.set_no_delay(false);
  pair.client.set_keep_alive(1500ms);
  pair.client.set_option(IPPROTO_IP, IP_TTL, 7);
  CHECK(!pair.client.no_delay());
  CHECK(pair.client.get_option(SOL_SOCKET, SO_KEEPALIVE) == 1);
  CHECK(pair.client.get_option(IPPROTO_TCP, TCP_KEEPIDLE) == 2);
  CHECK(pair.client.get_option(IPPROTO_IP, IP_TTL) == 7);
}

LOOP_TEST("a socket can be released and adopted, but only as what it is") {
  auto pair = co_await test::connect_pair();
  auto waited = co_await rondo::as_result(rondo::with_timeout(1ms, pair.server.receive()));
  auto again = tcp_stream::adopt(pair.server.release());
  CHECK((!waited && !pair.server.is_open()));
  co_await pair.client.write("x");
  const rondo::buffer received = co_await again.receive();
  CHECK(received.view() == "x");
  CHECK_THROWS_WITH(tcp_listener::adopt(again.release()), has("is not a TCP listener"));
}

TEST_CASE("an unref'd listener does not keep the loop alive, and serves a later loop") {
  auto listener = test::listen_on_loopback().unref();
  int destroyed = 0;
  rondo::run([&]() -> task<> {
    rondo::spawn([&]() -> task<> {
      const test::guard held(destroyed);
      static_cast<void>(co_await listener.accept());
      FAIL("nobody connected");
    });
    co_return;
  });
  CHECK(destroyed == 1);
  listener.ref();
  rondo::run([&]() -> task<> {
    const auto client = co_await tcp_stream::connect(listener.local_address());
    const auto server = co_await listener.accept();
    CHECK(server.peer_address() == client.local_address());
  });
}

TEST_CASE("addresses are read strictly and printed plainly") {
  CHECK(rondo::socket_address("[::1]", 80).to_string() == "[::1]:80");
  CHECK(rondo::socket_address("FE80::1%1", 80).to_string() == "[fe80::1%1]:80");
  for (const char* const bad : {"", "1.2.3", "256.0.0.1", "::1%", "[127.0.0.1]", "localhost"})
    CHECK(!rondo::socket_address::parse(bad, 80));
  CHECK(rondo::endpoint::parse("[::1]:8").host == "::1");
  CHECK(rondo::endpoint::parse("example.org:65535").port == 65535);
  for (const char* const bad : {"host", "80", ":80", "host:", "host:65536", "::1:80", "[::1]"})
    CHECK_THROWS_WITH(rondo::endpoint::parse(bad), has("is not HOST:PORT"));
}

LOOP_TEST("a reset never passes for an orderly end, whichever call met it first") {
  for (const bool by_writing : {false, true}) {
    auto pair = co_await test::connect_pair();
    pair.client.reset();
    test::outcome first;
    while (by_writing && !first.code) first = co_await outcome_of(pair.server.write("x"));
    if (!by_writing) first = co_await outcome_of(pair.server.receive());
    const auto later = co_await outcome_of(pair.server.receive());
    CHECK((first.code == std::errc::connection_reset && later.code == first.code));
  }
}

LOOP_TEST("duplicating a listener while it accepts loses no connection") {
  auto listener = test::listen_on_loopback();
  auto accepting = rondo::spawn([&] { return rondo::as_result(listener.accept()); });
  co_await rondo::immediate();
  auto other = listener.duplicate();
  const rondo::unique_fd client(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  REQUIRE(::connect(client.get(), other.local_address().data(), other.local_address().size()) == 0);
  listener.close();
  const auto first = co_await accepting;
  const auto second = co_await rondo::as_result(rondo::with_timeout(50ms, other.accept()));
  CHECK(first.has_value() != second.has_value());
}

TEST_CASE("a write that has begun keeps the loop alive on an unref'd socket") {
  const std::string bytes(16 << 20, 'x');
  std::size_t received = 0;
  std::thread reader;
  rondo::run([&]() -> task<> {
    auto pair = co_await test::connect_pair();
    reader = std::thread([&received, own = pair.server.release()] {
      ::fcntl(own.get(), F_SETFL, 0);
      std::this_thread::sleep_for(50ms);
      std::array<char, 65536> piece{};
      for (ssize_t count = 0; (count = ::read(own.get(), piece.data(), piece.size())) > 0;)
        received += static_cast<std::size_t>(count);
    });
    rondo::spawn([&bytes](tcp_stream peer) -> task<> { co_await peer.write(bytes); },
                 std::move(pair.client).unref());
  });
  reader.join();
  CHECK(received == bytes.size());
}

LOOP_TEST(
    "every connection has no delay and keep-alive, even one older than its listener's handle") {
  rondo::unique_fd plain(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  rondo::socket_address address("127.0.0.1", 0);
  REQUIRE(::bind(plain.get(), address.data(), address.size()) == 0);
  REQUIRE(::listen(plain.get(), 8) == 0);
  address = rondo::detail::query_address(plain.get(), &::getsockname);
  std::vector<tcp_stream> ends;
  ends.push_back(co_await tcp_stream::connect(address));
  auto listener = tcp_listener::adopt(std::move(plain));
  listener.set_option(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 12345);
  ends.push_back(co_await tcp_stream::connect(address));
  while (ends.size() < 4) {
    ends.push_back(co_await listener.accept());
    CHECK(ends.back().get_option(IPPROTO_TCP, TCP_NOTSENT_LOWAT) == 12345);
  }
  for (const tcp_stream& each : ends) {
    CHECK((each.no_delay() && each.get_option(SOL_SOCKET, SO_KEEPALIVE) == 1));
    CHECK(each.get_option(IPPROTO_TCP, TCP_KEEPIDLE) +
              each.get_option(IPPROTO_TCP, TCP_KEEPINTVL) *
                  each.get_option(IPPROTO_TCP, TCP_KEEPCNT) ==
          120);
  }
}

LOOP_TEST("a connect can choose its source address") {
  auto listener = test::listen_on_loopback();
  const rondo::connect_options options{.from = rondo::socket_address::parse("127.0.0.5", 0)};
  const auto client = co_await rondo::tcp_stream::connect(listener.local_address(), options);
  const auto server = co_await listener.accept();
  CHECK(server.peer_address().host() == "127.0.0.5");
}
