#include <array>
#include <rondo/fs.hpp>
#include <rondo/io.hpp>
#include <rondo/net.hpp>
#include <rondo/sync.hpp>

#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

using rondo::socket_address;
using rondo::udp_socket;
using rondo::unix_address;
using rondo::unix_datagram;
using rondo::unix_listener;
using rondo::unix_stream;
using test::outcome_of;

namespace {

udp_socket on_loopback() { return udp_socket::bind("127.0.0.1", 0); }

template <class Socket>
task<std::string> next_datagram(Socket& socket) {
  std::string bytes(2000, '\0');
  const auto received = co_await socket.receive_from(bytes);
  bytes.resize(received.size);
  co_return bytes;
}

template <class Socket>
task<> check_truncation_and_reply(Socket client, Socket server) {
  std::array<char, 4> bytes{};
  co_await client.send_to("too long", server.local_address());
  const auto cut = co_await server.receive_from(bytes);
  CHECK((cut.size == 4 && cut.truncated && cut.from == client.local_address()));
  client.connect(server.local_address());
  CHECK((client.peer_address() == server.local_address()));
  co_await client.send("");
  const auto empty = co_await server.receive_from(bytes);
  CHECK((empty.size == 0 && !empty.truncated));
  co_await server.send_to("fits", cut.from);
  const auto exact = co_await client.receive_from(bytes);
  CHECK((exact.size == 4 && !exact.truncated));
  auto waiting = rondo::spawn([&] { return outcome_of(server.receive_from(bytes)); });
  server.close();
  const auto ended = co_await waiting;
  CHECK(ended.code == errc::closed);
}

task<> echo(unix_stream peer) { co_await rondo::copy(peer, peer); }

unix_address abstract_name() {
  return unix_address::abstract("rondo-test-" + std::to_string(::getpid()));
}

}  // namespace

LOOP_TEST("datagrams keep their bounds and senders, and truncation is reported") {
  const test::scratch_folder folder;
  co_await check_truncation_and_reply(on_loopback(), on_loopback());
  co_await check_truncation_and_reply(unix_datagram::bind(), unix_datagram::bind(folder / "s"));
  if (test::has_ipv6())
    co_await check_truncation_and_reply(udp_socket::bind("::1", 0), udp_socket::bind("::1", 0));
}

LOOP_TEST("a connected UDP socket hears only its peer, and learns that it has gone") {
  udp_socket client = on_loopback();
  udp_socket peer = on_loopback();
  udp_socket stranger = on_loopback();
  const socket_address address = peer.local_address();
  client.connect(address);
  co_await stranger.send_to("stranger", client.local_address());
  co_await peer.send_to("peer", client.local_address());
  const std::string heard = co_await next_datagram(client);
  CHECK(heard == "peer");
  peer.close();
  auto waiting = rondo::spawn([&] { return outcome_of(next_datagram(client)); });
  REQUIRE(::send(client.native_handle(), "x", 1, 0) == 1);
  const auto refused = co_await waiting;
  const std::string huge(70'000, 'x');
  const auto too_long = co_await outcome_of(stranger.send_to(huge, address));
  CHECK(refused.what == "receive on " + address.to_string() + ": Connection refused");
  CHECK(too_long.what == "send to " + address.to_string() + ": Message too long");
}

LOOP_TEST("UDP receives that race a cancellation lose nothing") {
  udp_socket sender = on_loopback();
  udp_socket receiver = udp_socket::adopt(on_loopback().release());
  for (int round = 0; round < 200; ++round) {
    const std::string sent = std::to_string(round);
    auto waiting = rondo::spawn([&] { return next_datagram(receiver); });
    if (round % 2 == 0) co_await rondo::immediate();
    if (round % 3 == 0) waiting.cancel();
    co_await sender.send_to(sent, receiver.local_address());
    waiting.cancel();
    auto got = co_await rondo::as_result(waiting);
    if (!got) got = co_await next_datagram(receiver);
    REQUIRE(*got == sent);
  }
}

LOOP_TEST("batches move many datagrams in a call, up to their limit") {
  udp_socket sender = on_loopback();
  udp_socket receiver = on_loopback();
  std::array<std::string, 70> texts;
  std::array<std::array<char, 2>, 70> buffers{};
  std::array<rondo::udp_message, 70> messages;
  std::array<rondo::udp_slot, 70> slots;
  for (std::size_t index = 0; index < texts.size(); ++index) {
    texts[index] = std::to_string(index + 50);
    messages[index] = {texts[index], receiver.local_address()};
    slots[index].buffer = buffers[index];
  }
  const std::size_t none = co_await receiver.receive_many({});
  const std::size_t sent = co_await sender.send_many(messages);
  CHECK((none == 0 && sent == rondo::max_udp_batch));
  for (std::size_t got = 0; got < sent;)
    got += co_await receiver.receive_many(std::span(slots).subspan(got));
  for (std::size_t index = 0; index < sent; ++index) {
    CHECK(slots[index].bytes() == texts[index].substr(0, 2));
    CHECK(slots[index].truncated == (index >= 50));
    CHECK(slots[index].from == sender.local_address());
  }
}

LOOP_TEST("multicast reaches the members of a group") {
  const char* const group = "239.255.77.77";
  udp_socket first = udp_socket::bind(group, 0, {.reuse_address = true});
  udp_socket second = udp_socket::bind(first.local_address(), {.reuse_address = true});
  first.join_group(group, "lo");
  second.join_group(group, "lo", "127.0.0.1");
  udp_socket sender = on_loopback();
  sender.set_multicast_interface("lo");
  sender.set_multicast_ttl(0);
  sender.set_multicast_loop(true);
  co_await sender.send_to("all", first.local_address());
  const auto heard = co_await rondo::when_all(next_datagram(first), next_datagram(second));
  CHECK((std::get<0>(heard) == "all" && std::get<1>(heard) == "all"));
  CHECK(sender.get_option(IPPROTO_IP, IP_MULTICAST_TTL) == 0);
  first.leave_group(group, "lo");
  second.leave_group(group, "lo", "127.0.0.1");
  CHECK_THROWS_WITH(first.leave_group(group, "lo"), has("leave group 239.255.77.77"));
  CHECK_THROWS_WITH(first.join_group(group, "nowhere0"), has("on nowhere0: No such device"));
}

TEST_CASE("an IPv6 socket joins and leaves a group, and sets hop limits for both families") {
  if (!test::has_ipv6()) return;
  udp_socket socket = udp_socket::bind("::1", 0);
  socket.set_multicast_interface("lo");
  socket.set_ttl(7);
  CHECK(socket.get_option(IPPROTO_IPV6, IPV6_UNICAST_HOPS) == 7);
  CHECK(socket.get_option(IPPROTO_IP, IP_TTL) == 7);
  socket.join_group("ff01::77", "lo");
  CHECK_THROWS_WITH(socket.join_group("ff01::77", "lo"), has("Address already in use"));
  socket.leave_group("ff01::77", "lo");
  CHECK_THROWS_WITH(socket.leave_group("ff01::77", "lo"), has("leave group ff01::77"));
}

LOOP_TEST("broadcast needs to be allowed") {
  udp_socket receiver = udp_socket::bind("127.255.255.255", 0);
  udp_socket sender = on_loopback();
  const auto refused = co_await outcome_of(sender.send_to("no", receiver.local_address()));
  sender.set_broadcast(true);
  sender.set_ttl(1);
  co_await sender.send_to("yes", receiver.local_address());
  const std::string heard = co_await next_datagram(receiver);
  CHECK(refused.code == std::errc::permission_denied);
  CHECK(heard == "yes");
}

LOOP_TEST("a Unix socket is served by path or by abstract name, and knows its peer") {
  const test::scratch_folder folder;
  const std::array<unix_address, 2> addresses{folder / "socket", abstract_name()};
  for (const unix_address& address : addresses) {
    unix_listener listener = unix_listener::bind(address);
    auto server = rondo::spawn([&] { return rondo::serve(listener, echo); });
    unix_stream client = co_await unix_stream::connect(address);
    CHECK((listener.local_address() == address && client.peer_address() == address));
    CHECK(client.local_address().is_unnamed());
    const rondo::credentials peer = client.peer_credentials();
    CHECK((peer.process == ::getpid() && peer.user == ::geteuid() && peer.group == ::getegid()));
    const std::string sent = test::noise(1 << 20);
    const auto both = co_await rondo::when_all(test::read_to_end(client),
                                               test::write_and_shut_down(client, sent));
    CHECK((std::get<0>(both) == sent));
    listener.close();
    co_await server;
    const auto refused = co_await outcome_of(unix_stream::connect(address));
    CHECK(refused.what == "connect " + address.to_string() + ": Connection refused");
  }
}

LOOP_TEST("bind replaces a stale socket file, but not a live one or any other file") {
  const test::scratch_folder folder;
  unix_listener live = unix_listener::bind(folder / "socket", {.mode = 0600});
  const rondo::fs::file_status status = co_await rondo::fs::stat(folder / "socket");
  CHECK(status.mode == 0600);
  CHECK_THROWS_WITH(unix_listener::bind(folder / "socket"), has("Address already in use"));
  const auto unnoticed = co_await outcome_of(rondo::with_timeout(1ms, live.accept()));
  CHECK(unnoticed.code == errc::timed_out);
  live.close();
  CHECK(unix_listener::bind(folder / "socket").is_open());
  co_await rondo::fs::write_file(folder / "file", "precious");
  CHECK_THROWS_WITH(unix_listener::bind(folder / "file"), has("Address already in use"));
  CHECK_THROWS_WITH(unix_address(std::string(108, 'x')), has("has over 107 bytes"));
  CHECK(unix_address::abstract(std::string(107, 'x')).name() == std::string(107, 'x'));
}

LOOP_TEST("a Unix connect waits for room in the backlog") {
  unix_listener listener = unix_listener::bind(abstract_name(), {.backlog = 0});
  const unix_stream first = co_await unix_stream::connect(abstract_name());
  const auto late =
      co_await outcome_of(rondo::with_timeout(5ms, unix_stream::connect(abstract_name())));
  CHECK(late.what == "connect " + abstract_name().to_string() + ": Timed out");
  auto second = rondo::spawn([] { return unix_stream::connect(abstract_name()); });
  co_await listener.accept();
  unix_stream client = co_await second;
  unix_stream server = co_await listener.accept();
  co_await test::write_and_shut_down(client, "second");
  const std::string received = co_await test::read_to_end(server);
  CHECK(received == "second");
}

LOOP_TEST("Unix datagrams wait for a full receiver, connected or not") {
  unix_datagram receiver = unix_datagram::bind();
  unix_datagram sender = unix_datagram::bind();
  for (const bool connected : {false, true}) {
    if (connected) sender.connect(receiver.local_address());
    auto sending = rondo::spawn([&]() -> task<> {
      for (std::size_t number = 0; number < 600; ++number) {
        const std::string message = test::noise(1000, number);
        if (connected)
          co_await sender.send(message);
        else
          co_await sender.send_to(message, receiver.local_address());
      }
    });
    co_await rondo::sleep(5ms);
    CHECK(!sending.done());
    for (std::size_t number = 0; number < 600; ++number) {
      const std::string message = co_await next_datagram(receiver);
      if (message != test::noise(1000, number)) FAIL(number);
    }
    co_await sending;
  }
}

LOOP_TEST("descriptors travel once, with the first bytes, even if the sender closes its own") {
  auto ends = unix_stream::pair();
  auto pipe = rondo::make_pipe();
  const std::string large = test::noise(1 << 20);
  auto filler = rondo::spawn([&] { return ends.first.write(large); });
  auto sending =
      rondo::spawn([&] { return ends.first.send_descriptor(large, pipe.second.native_handle()); });
  pipe.second.close();
  std::string received;
  std::vector<rondo::unique_fd> descriptors;
  std::string piece(50'000, '\0');
  while (received.size() < 2 * large.size()) {
    auto raced =
        co_await rondo::when_any(ends.second.receive_descriptors(piece), rondo::immediate());
    if (!std::get<0>(raced)) continue;
    received.append(piece, 0, std::get<0>(raced)->size);
    for (auto& each : std::get<0>(raced)->descriptors) descriptors.push_back(std::move(each));
  }
  co_await rondo::when_all(filler, sending);
  CHECK((received == large + large));
  REQUIRE(descriptors.size() == 1);
  CHECK(::fcntl(descriptors[0].get(), F_GETFD) == FD_CLOEXEC);
  auto passed = rondo::pipe_stream::adopt(std::move(descriptors[0]));
  co_await test::write_and_shut_down(passed, "through");
  const std::string through = co_await test::read_to_end(pipe.first);
  CHECK(through == "through");
}

LOOP_TEST("a datagram carries up to 253 descriptors, and what cannot go is refused") {
  auto ends = unix_datagram::pair();
  const rondo::unique_fd null(::open("/dev/null", O_RDONLY));
  std::vector<int> many(rondo::max_passed_descriptors, null.get());
  co_await ends.first.send_descriptors("abc", many);
  std::array<char, 2> bytes{};
  const auto received = co_await ends.second.receive_descriptors(bytes);
  CHECK((received.size == 2 && received.truncated && received.descriptors.size() == many.size()));
  many.push_back(null.get());
  CHECK_THROWS_WITH(ends.first.send_descriptors("x", many), has("over 253 descriptors"));
  CHECK_THROWS_WITH(ends.first.send_descriptor("", null.get()), has("without any bytes"));
  CHECK_THROWS_WITH(ends.first.send_descriptor("x", -1), has("Bad file descriptor"));
  CHECK_THROWS_WITH(unix_stream::adopt(ends.first.release()), has("not a Unix connection"));
}

LOOP_TEST("failures of datagrams and Unix names say what was tried, and where") {
  auto socket = udp_socket::bind("127.0.0.1", 0);
  const std::string huge(70'000, 'x');
  const std::array<rondo::udp_message, 1> batch{{{huge, socket.local_address()}}};
  test::outcome ended = co_await outcome_of(socket.send_many(batch));
  CHECK(ended.what == "send to " + socket.local_address().to_string() + ": Message too long");
  const test::scratch_folder folder;
  auto local = unix_datagram::bind(folder / "here");
  ended = co_await outcome_of(local.send_to("x", unix_address(folder / "nobody")));
  CHECK_THAT(ended.what, has("nobody: No such file or directory"));
  CHECK_THROWS_WITH(unix_address(""), has("path is empty"));
  CHECK_THROWS_WITH(unix_listener::bind(unix_address::abstract("a"), {.mode = 0600}),
                    has("with a mode, which only a path can have"));
}

LOOP_TEST("a UDP server on every address can answer from the one that was asked") {
  auto server = rondo::udp_socket::bind("0.0.0.0", 0);
  auto client = rondo::udp_socket::bind("127.0.0.1", 0);
  const rondo::socket_address asked =
      *rondo::socket_address::parse("127.0.0.7", server.local_address().port());
  std::array<char, 16> bytes{};
  co_await client.send_to("ping", asked);
  const auto question = co_await server.receive_from(bytes);
  REQUIRE(question.local);
  CHECK(question.local->host() == "127.0.0.7");
  co_await server.send_to("pong", question.from, question.local);
  const auto answer = co_await client.receive_from(bytes);
  CHECK(answer.from == asked);
}
