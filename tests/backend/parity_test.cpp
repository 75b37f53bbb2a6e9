// Runs the same random socket programs on both backends, and compares all that each task saw.

#include <deque>
#include <rondo/net.hpp>
#include <rondo/sync.hpp>

#include "support/data.hpp"
#include "support/sockets.hpp"
#include "support/test.hpp"

namespace {

/// One task's socket, whose peer acts by plain system calls at the start of each check phase.
struct conversation {
  explicit conversation(std::uint64_t seed) : own_dice(seed), peers_dice(~seed) {}

  void act_as_peer() {
    std::array<char, 1 << 16> bytes{};
    const std::size_t choice = peers_dice.below(100);
    if (choice < 40) {
      ::send(peer.get(), bytes.data(), 1 + peers_dice.below(300), MSG_DONTWAIT | MSG_NOSIGNAL);
    } else if (choice < 75) {
      while (::recv(peer.get(), bytes.data(), bytes.size(), MSG_DONTWAIT) > 0) continue;
    } else if (choice < 90) {
      const rondo::socket_address address = listener.local_address();
      const rondo::unique_fd& caller = callers.emplace_back(::socket(AF_INET, SOCK_STREAM, 0));
      REQUIRE(::connect(caller.get(), address.data(), address.size()) == 0);
    } else if (choice == 98) {
      ::shutdown(peer.get(), SHUT_WR);
    } else if (choice == 99) {
      peer.reset();
    }
  }

  test::dice own_dice;
  test::dice peers_dice;
  rondo::unique_fd peer;
  rondo::tcp_listener listener = test::listen_on_loopback();
  std::vector<rondo::unique_fd> callers;
  test::trace seen;
};

template <class Stream>
task<std::string> take_step(Stream& own, conversation& talk) {
  // How much TCP takes at once depends on when acknowledgements come, so only Unix sockets fill up.
  static const std::string bytes(std::same_as<Stream, rondo::unix_stream> ? 600'000 : 200, 'x');
  std::array<char, 100> room{};
  switch (talk.own_dice.below(8)) {
    case 0: co_return "read " + std::to_string(co_await own.read(room));
    case 1: {
      const rondo::buffer received = co_await own.receive();
      co_return "received " + std::to_string(received.size());
    }
    case 2: {
      const auto [received, gave_up] = co_await rondo::when_any(own.receive(), rondo::immediate());
      co_return received ? "raced to " + std::to_string(received->size()) : std::string("gave up");
    }
    case 3: co_await own.write("a few bytes"); co_return "wrote";
    case 4: co_await own.write(bytes); co_return "wrote much";
    case 5: co_await talk.listener.accept(); co_return "accepted";
    case 6: {
      const auto [accepted, gave_up] =
          co_await rondo::when_any(talk.listener.accept(), rondo::immediate());
      co_return accepted ? "raced to accept" : "gave up accepting";
    }
    default: co_await rondo::immediate(); co_return "yielded";
  }
}

template <class Stream>
task<> converse(Stream own, conversation* talk, const int* turn) {
  for (int step = 0; step < 30; ++step) {
    const rondo::result<std::string> did = co_await rondo::as_result(take_step(own, *talk));
    talk->seen.push_back(did.value_or(did.error().message()) + " in " +
                         to_string(rondo::current_phase()) + " of turn " + std::to_string(*turn));
  }
}

task<std::vector<test::trace>> play(std::uint64_t seed) {
  std::deque<conversation> talks;
  auto tcp = co_await test::connect_pair();
  auto local = rondo::unix_stream::pair();
  talks.emplace_back(2 * seed).peer = tcp.client.release();
  talks.emplace_back(2 * seed + 1).peer = local.first.release();
  int turn = 0;
  const auto be_peers = [&]() -> task<> {
    for (;; ++turn) {
      co_await rondo::immediate();
      for (conversation& each : talks) each.act_as_peer();
    }
  };
  co_await rondo::when_any(be_peers(),
                           rondo::when_all(converse(std::move(tcp.server), &talks[0], &turn),
                                           converse(std::move(local.second), &talks[1], &turn)));
  std::vector<test::trace> seen{talks[0].seen, talks[1].seen};
  co_return seen;
}

}  // namespace

TEST_CASE("each task sees the same things, in the same phases and turns, on both backends") {
  for (std::uint64_t seed = 1; seed <= 100; ++seed) {
    INFO("seed " << seed);
    const auto here = rondo::run({.virtual_time = true}, play, seed);
    const auto on_epoll =
        rondo::run({.backend = rondo::backend::epoll, .virtual_time = true}, play, seed);
    for (std::size_t task = 0; task < 2; ++task) {
      REQUIRE(here[task].size() == 30);
      for (std::size_t step = 0; step < 30; ++step) {
        INFO("task " << task << ", step " << step);
        REQUIRE(here[task][step] == on_epoll[task][step]);
      }
    }
  }
}
