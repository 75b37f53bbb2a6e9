#include <sys/resource.h>

#include <atomic>
#include <rondo/io/reader.hpp>
#include <rondo/rondo.hpp>
#include <set>
#include <thread>

#include "faults/faults.hpp"
#include "support/child.hpp"
#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

using rondo::tcp_stream;

namespace {

task<std::string> ask(tcp_stream& client, std::string_view question) {
  co_await client.write(question);
  const rondo::buffer answer = co_await client.receive();
  co_return std::string(answer.view());
}

task<> echo_unless_rude(tcp_stream peer) {
  while (const rondo::buffer bytes = co_await peer.receive()) {
    if (bytes.view() == "rude") throw std::runtime_error("offended");
    co_await peer.write(bytes);
  }
}

}  // namespace

LOOP_TEST("an error in a handler ends only its connection, and goes to on_error") {
  auto listener = test::listen_on_loopback();
  test::trace errors;
  rondo::serve_stats stats;
  const auto record = [&errors](const std::exception_ptr& failure) {
    errors.push_back(test::what_of(failure));
  };
  auto server = rondo::spawn([&] {
    return rondo::serve(listener, {.on_error = record, .stats = &stats}, echo_unless_rude);
  });
  tcp_stream polite = co_await tcp_stream::connect(listener.local_address());
  tcp_stream rude = co_await tcp_stream::connect(listener.local_address());
  const std::string refusal = co_await ask(rude, "rude");
  const std::string answer = co_await ask(polite, "hello");
  polite.reset();
  listener.close();
  co_await server;
  CHECK((refusal.empty() && answer == "hello"));
  REQUIRE(errors.size() == 2);
  CHECK(errors[0] == "offended");
  CHECK_THAT(errors[1], has("Connection reset by peer"));
  CHECK(
      (stats.accepted == 2 && stats.active == 0 && stats.failures == 1 && stats.disconnects == 1));
}

TEST_CASE("by default disconnects are silent, and other errors are logged at a limited rate") {
  const auto ran = test::in_child([] {
    rondo::run({.virtual_time = true}, []() -> task<> {
      auto listener = test::listen_on_loopback();
      auto server = rondo::spawn([&] { return rondo::serve(listener, echo_unless_rude); });
      for (int count = 0; count < 30; ++count) {
        tcp_stream client = co_await tcp_stream::connect(listener.local_address());
        co_await ask(client, count < 5 ? "polite" : "rude");
        client.reset();
      }
      listener.close();
      co_await server;
    });
  });
  std::string expected;
  for (int count = 0; count < 10; ++count) expected += "rondo: serve: offended\n";
  CHECK(ran.output == expected + "rondo: 15 more failures were not shown\n");
}

VIRTUAL_TEST("closing the listener drains: handlers are told, and awaited, even at the limit") {
  auto listener = test::listen_on_loopback();
  const auto address = listener.local_address();
  const auto say_goodbye = [](tcp_stream peer, rondo::drain_signal drain,
                              const std::string& word) -> task<> {
    co_await drain;
    CHECK(drain.requested());
    co_await rondo::sleep(1s);
    co_await peer.write(word);
  };
  auto server = rondo::spawn([&] {
    return rondo::serve(listener, {.max_connections = 1}, say_goodbye, std::string("bye"));
  });
  tcp_stream client = co_await tcp_stream::connect(address);
  co_await rondo::sleep(1s);
  listener.close();
  const auto late = co_await rondo::as_result(tcp_stream::connect(address));
  CHECK((late.error() == std::errc::connection_refused && !server.done()));
  const std::string last_words = co_await test::read_to_end(client);
  CHECK(last_words == "bye");
  co_await server;
}

VIRTUAL_TEST("cancelling serve cancels its handlers and leaves the listener open") {
  auto listener = test::listen_on_loopback();
  tcp_stream client = co_await tcp_stream::connect(listener.local_address());
  const auto ended =
      co_await rondo::as_result(rondo::with_timeout(1s, rondo::serve(listener, test::echo)));
  const std::string rest = co_await test::read_to_end(client);
  CHECK((ended.error() == errc::timed_out && rest.empty() && listener.is_open()));
}

VIRTUAL_TEST("at the connection limit, clients wait until an idle one is timed out") {
  auto listener = test::listen_on_loopback();
  auto server = rondo::spawn([&] {
    return rondo::serve(listener, {.max_connections = 1, .idle_timeout = 30s}, test::echo);
  });
  const auto start = rondo::now();
  const tcp_stream silent = co_await tcp_stream::connect(listener.local_address());
  tcp_stream waiting = co_await tcp_stream::connect(listener.local_address());
  const std::string answer = co_await ask(waiting, "me");
  CHECK((answer == "me" && rondo::now() - start == 30s));
  listener.close();
  co_await server;
}

LOOP_TEST("a handler that pauses blocks its sender, while 100 others are served") {
  auto listener = test::listen_on_loopback();
  rondo::event resume;
  std::size_t taken = 0;
  const auto handler = [&](tcp_stream peer) -> task<> {
    while (const rondo::buffer bytes = co_await peer.receive()) {
      if (bytes.view() == "ping") {
        co_await peer.write("pong");
        continue;
      }
      taken += bytes.size();
      co_await resume;
    }
  };
  auto server = rondo::spawn([&] { return rondo::serve(listener, handler); });
  constexpr std::size_t total = std::size_t{1} << 30;
  std::size_t sent = 0;
  auto flood = rondo::spawn([&]() -> task<> {
    tcp_stream client = co_await tcp_stream::connect(listener.local_address());
    const std::string block(1 << 20, 'x');
    for (; sent < total; sent += block.size()) co_await client.write(block);
  });
  for (int count = 0; count < 100; ++count) {
    tcp_stream client = co_await tcp_stream::connect(listener.local_address());
    const std::string answer = co_await ask(client, "ping");
    REQUIRE(answer == "pong");
  }
  CHECK((taken <= rondo::buffer::receive_size && sent < total / 16));
  resume.set();
  co_await flood;
  listener.close();
  co_await server;
  CHECK(taken == total);
}

TEST_CASE("out of descriptors, a server neither spins nor stops, and resumes by itself") {
  auto listener = test::listen_on_loopback();
  std::vector<rondo::unique_fd> clients;
  const rondo::socket_address address = listener.local_address();
  const auto ran = test::in_child([&] {
    if (::fork() == 0) {
      // Each is answered once enough of the earlier ones have left.
      for (int count = 0; count < 200; ++count) {
        clients.emplace_back(::socket(AF_INET, SOCK_STREAM, 0));
        if (::connect(clients.back().get(), address.data(), address.size()) < 0) ::_exit(1);
      }
      ::usleep(500'000);
      for (rondo::unique_fd& client : clients) {
        char byte = 'x';
        if (::send(client.get(), &byte, 1, 0) != 1 || ::recv(client.get(), &byte, 1, 0) != 1)
          ::_exit(1);
        client.reset();
      }
      ::_exit(0);
    }
    rondo::loop host;
    rondo::serve_stats stats;
    const auto ignore = [](const std::exception_ptr& /*failure*/) {};
    const rlimit few{64, 64};
    ::setrlimit(RLIMIT_NOFILE, &few);
    rondo::spawn(
        [&] { return rondo::serve(listener, {.on_error = ignore, .stats = &stats}, test::echo); });
    int iterations = 0;
    for (; stats.accepted < 200 || stats.active > 0; ++iterations) host.run_once();
    int status = 0;
    ::wait(&status);
    std::printf("%d %d %d", status, stats.failures > 0, iterations < 3000);
  });
  CHECK(ran.output == "0 1 1");
}

TEST_CASE("one loop per core shares a listener, and each serves") {
  auto listener = test::listen_on_loopback();
  const rondo::socket_address address = listener.local_address();
  std::atomic<int> numbered = 0;
  std::set<std::string> answers;
  const std::jthread client([&] {
    rondo::run([&]() -> task<> {
      for (int count = 0; count < 3; ++count) {
        tcp_stream peer = co_await tcp_stream::connect(address);
        answers.insert(co_await test::read_to_end(peer));
      }
      numbered = -1;
    });
  });
  const auto answer_once = [](rondo::tcp_listener own, std::atomic<int>* count) -> task<> {
    const std::string name = std::to_string(++*count);
    tcp_stream peer = co_await own.accept();
    co_await peer.write(name);
  };
  rondo::run_per_core({.threads = 3}, std::move(listener), answer_once, &numbered);
  while (numbered != -1) std::this_thread::yield();
  CHECK(answers == std::set<std::string>{"1", "2", "3"});
}

TEST_CASE("when one core's loop fails, the others are cancelled and its error is rethrown") {
  std::atomic<int> started = 0;
  const auto body = [](rondo::tcp_listener own, std::atomic<int>* count) -> task<> {
    if (++*count == 3) throw std::runtime_error("the third");
    co_await rondo::serve(own, test::echo);
  };
  CHECK_THROWS_WITH(rondo::run_per_core({.threads = 3}, test::listen_on_loopback(), body, &started),
                    "the third");
}

LOOP_TEST("a handler's second failure stays with the server, and does not reach the domain") {
  auto listener = test::listen_on_loopback();
  test::trace errors;
  const auto record = [&errors](const std::exception_ptr& failure) {
    errors.push_back(test::what_of(failure));
  };
  const auto fail_twice = [&listener](tcp_stream /*peer*/) {
    listener.close();
    return rondo::finally(test::fail_after(1ms, "first"), test::fail_after(1ms, "second"));
  };
  const tcp_stream client = co_await tcp_stream::connect(listener.local_address());
  co_await rondo::with_domain(
      [](const std::exception_ptr& /*failure*/) { FAIL_CHECK("escaped"); },
      [&] { return rondo::serve(listener, {.on_error = record}, fail_twice); });
  CHECK(errors == test::trace{"second", "first"});
}

TEST_CASE("a full server keeps the loop alive, even one that was set up before the loop") {
  auto listener = std::make_optional(test::listen_on_loopback());
  const auto wait = [](tcp_stream /*peer*/, const rondo::drain_signal& drain) -> task<> {
    co_await drain;
  };
  for (const std::size_t limit : {1U, 2U}) {
    listener = test::listen_on_loopback();
    task<> server = rondo::serve(*listener, {.max_connections = limit}, wait);
    rondo::run({.virtual_time = true}, [&]() -> task<> {
      const tcp_stream client = co_await tcp_stream::connect(listener->local_address());
      rondo::spawn([&]() -> task<> {
        co_await rondo::sleep(1h).unref();
        listener.reset();
      });
      co_await server;
    });
    CHECK(!listener);
  }
}

TEST_CASE("by default there is a loop for each core that the process may use") {
  const auto ran = test::in_child([] {
    cpu_set_t only_this;
    CPU_ZERO(&only_this);
    CPU_SET(static_cast<std::size_t>(::sched_getcpu()), &only_this);
    ::sched_setaffinity(0, sizeof only_this, &only_this);
    rondo::run_per_core(test::listen_on_loopback(), [](rondo::tcp_listener) -> task<> {
      std::puts("a loop");
      co_return;
    });
  });
  CHECK(ran.output == "a loop\n");
}

namespace {

/// Has `handler` serve one client, which does as `client` says.
template <class Handler>
task<rondo::serve_stats> stats_after(Handler handler, void (*client)(tcp_stream&)) {
  auto listener = test::listen_on_loopback();
  tcp_stream peer = co_await tcp_stream::connect(listener.local_address());
  client(peer);
  rondo::serve_stats stats;
  const auto handle_one = [&](tcp_stream own) {
    listener.close();
    return handler(std::move(own));
  };
  co_await rondo::serve(listener, {.on_error = [](const std::exception_ptr&) {}, .stats = &stats},
                        handle_one);
  co_return stats;
}

}  // namespace

VIRTUAL_TEST("only the accepted stream's own troubles are disconnects") {
  const auto stay = [](tcp_stream& /*peer*/) {};
  const auto leave = [](tcp_stream& peer) { peer.close(); };
  const auto reset = [](tcp_stream& peer) { peer.reset(); };
  const auto read_record = [](tcp_stream peer) -> task<> {
    rondo::reader input(peer);
    co_await rondo::with_timeout(1s, input.read_exact(10));
  };
  for (const auto client : {+stay, +leave, +reset}) {
    const rondo::serve_stats stats = co_await stats_after(read_record, client);
    CHECK((stats.disconnects == 1 && stats.failures == 0));
  }

  using handler = task<> (*)(tcp_stream);
  const std::array<handler, 4> others{
      [](tcp_stream /*peer*/) -> task<> { co_await rondo::with_timeout(1s, rondo::sleep(1h)); },
      [](tcp_stream peer) -> task<> {
        co_await rondo::when_all(peer.receive(), rondo::with_timeout(1s, rondo::sleep(1h)));
      },
      [](tcp_stream peer) -> task<> {
        static_cast<void>(co_await rondo::as_result(rondo::with_timeout(1s, peer.receive())));
        co_await rondo::with_timeout(1s, rondo::sleep(1h));
      },
      [](tcp_stream /*peer*/) -> task<> {
        auto upstream = co_await test::connect_pair();
        upstream.server.reset();
        co_await upstream.client.receive();
      }};
  for (const handler each : others) {
    const rondo::serve_stats stats = co_await stats_after(each, stay);
    CHECK((stats.disconnects == 0 && stats.failures == 1));
  }
}

LOOP_TEST("a drain answers the clients that were waiting to be accepted") {
  faults::spare_this_loop();
  auto listener = test::listen_on_loopback();
  const rondo::socket_address address = listener.local_address();
  const auto greet = [](tcp_stream peer) -> task<> { co_await peer.write("hello"); };
  auto serving = rondo::spawn([&] { return rondo::serve(listener, greet); });
  std::vector<tcp_stream> clients;
  while (clients.size() < 200) {
    rondo::unique_fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    REQUIRE(::connect(socket.get(), address.data(), address.size()) == 0);
    clients.push_back(tcp_stream::adopt(std::move(socket)));
  }
  listener.close();
  co_await serving;
  for (tcp_stream& each : clients) {
    const std::string answer = co_await test::read_to_end(each);
    REQUIRE(answer == "hello");
  }
}

VIRTUAL_TEST("an accept that a firewall refuses is reported, and the server goes on") {
  faults::next_accept_error = EPERM;
  const auto ignore = [](tcp_stream /*peer*/) -> task<> { co_return; };
  const rondo::serve_stats stats = co_await stats_after(ignore, [](tcp_stream& /*peer*/) {});
  CHECK((stats.failures == 1 && stats.accepted == 1));
}

LOOP_TEST("a handler may send its stream to another thread before it has used it") {
  auto listener = test::listen_on_loopback();
  std::thread other;
  const auto hand_over = [&](rondo::tcp_stream peer) -> task<> {
    other = std::thread(
        [moved = std::move(peer)]() mutable { rondo::run(test::echo, std::move(moved)); });
    listener.close();
    co_return;
  };
  auto client = co_await rondo::tcp_stream::connect(listener.local_address());
  co_await rondo::serve(listener, hand_over);
  co_await test::write_and_shut_down(client, "elsewhere");
  const std::string echoed = co_await test::read_to_end(client);
  other.join();
  CHECK(echoed == "elsewhere");
}

LOOP_TEST("the last duplicate of a listener to be closed answers those who wait") {
  // A kernel never says EAGAIN while connections wait.
  faults::spare_this_loop();
  auto original = test::listen_on_loopback();
  auto listener = original.duplicate();
  original.close();
  auto serving =
      rondo::spawn([&] { return rondo::serve(listener, {.max_connections = 1}, test::echo); });
  std::vector<rondo::tcp_stream> clients;
  for (int count = 0; count < 5; ++count)
    clients.push_back(co_await rondo::tcp_stream::connect(listener.local_address()));
  listener.close();
  for (rondo::tcp_stream& client : clients) {
    co_await test::write_and_shut_down(client, "queued");
    const std::string echoed = co_await test::read_to_end(client);
    CHECK(echoed == "queued");
  }
  co_await serving;
}

LOOP_TEST("serve calls the accept of a listener's subclass, and still knows its peers' resets") {
  struct greeter : rondo::tcp_listener {
    task<rondo::tcp_stream> accept() {
      rondo::tcp_stream peer = co_await tcp_listener::accept();
      co_await peer.write("hello");
      co_return std::move(peer);
    }
  };
  greeter listener{test::listen_on_loopback()};
  rondo::serve_stats stats;
  auto serving =
      rondo::spawn([&] { return rondo::serve(listener, {.stats = &stats}, test::echo); });
  auto client = co_await rondo::tcp_stream::connect(listener.local_address());
  const rondo::buffer greeting = co_await rondo::with_timeout(5s, client.receive());
  CHECK(greeting);
  client.reset();
  while (stats.accepted == 0 || stats.active > 0) co_await rondo::sleep(1ms);
  listener.close();
  co_await serving;
  CHECK(stats.disconnects == 1);
  CHECK(stats.failures == 0);
}
