// The same scenarios on loopback and in a world must give the same results.

#include <rondo/net.hpp>
#include <rondo/sync.hpp>

#include "support/data.hpp"
#include "support/sim.hpp"

namespace {

using rondo::tcp_stream;

task<> settle() { co_await rondo::sleep(20ms); }

std::string spell(const std::error_code& code) { return code ? code.message() : "ok"; }

/// What three reads in a row give, once all that was there has been read.
task<std::string> try_reads(tcp_stream& from) {
  std::string seen;
  for (int ends = 0; ends < 3;) {
    const auto got = co_await rondo::as_result(rondo::with_timeout(50ms, from.receive()));
    if (got && *got) {
      seen += got->view();
    } else {
      seen += got ? "[end]" : '[' + spell(got.error()) + ']';
      ++ends;
    }
  }
  co_return seen;
}

task<std::string> try_writes(tcp_stream& to) {
  std::string seen;
  for (int count = 0; count < 3; ++count) {
    const auto sent = co_await rondo::as_result(to.write("x"));
    seen += '[' + spell(sent.error()) + ']';
    co_await settle();
  }
  const auto ended = co_await rondo::as_result(to.shutdown());
  co_return seen + "[shutdown " + spell(ended.error()) + ']';
}

/// The server does each of `steps`, and then the client reads and writes in the given order.
task<std::string> play(std::string steps, bool reads_first) {
  test::connection pair = co_await test::connect_pair();
  for (const char step : steps) {
    if (step == 'u') co_await pair.client.write("unread");
    if (step == 'w') co_await pair.server.write("hello");
    if (step == 's') co_await pair.server.shutdown();
    if (step == 'h') co_await pair.client.shutdown();
    if (step == 'c') pair.server.close();
    if (step == 'r') pair.server.reset();
    co_await settle();
  }
  std::string seen = steps + (pair.client.has_input() ? ": input " : ": none ");
  for (const bool reads : {reads_first, !reads_first}) {
    task<std::string> next = reads ? try_reads(pair.client) : try_writes(pair.client);
    seen += co_await next;
  }
  co_return seen;
}

task<std::string> be_refused() {
  const rondo::socket_address gone = test::listen_on_loopback().local_address();
  const auto tcp = co_await rondo::as_result(tcp_stream::connect(gone));
  auto listener = test::listen_on_loopback();
  std::string seen = spell(tcp.error());
  try {
    static_cast<void>(rondo::tcp_listener::bind("0.0.0.0", listener.local_address().port()));
  } catch (const rondo::error& busy) {
    seen += spell(busy.code());
  }
  tcp_stream unaccepted = co_await tcp_stream::connect(listener.local_address());
  co_await settle();
  listener.close();
  co_await settle();
  seen += co_await try_reads(unaccepted);
  auto udp = rondo::udp_socket::bind("127.0.0.1", 0);
  udp.connect(rondo::udp_socket::bind("127.0.0.1", 0).local_address());
  co_await udp.send("anyone");
  std::string room(8, ' ');
  const auto answer = co_await rondo::as_result(udp.receive_from(room));
  co_return seen + spell(answer.error());
}

task<std::string> meet_backpressure() {
  test::connection pair = co_await test::connect_pair();
  const std::string block(16 << 10, 'x');
  std::size_t total = 0;
  while (true) {
    const auto sent =
        co_await rondo::as_result(rondo::with_timeout(100ms, pair.client.write_some(block)));
    if (!sent) break;
    total += *sent;
  }
  const auto got = co_await rondo::when_all(test::read_to_end(pair.server),
                                            test::write_and_shut_down(pair.client, "end"));
  const std::string& all = std::get<0>(got);
  co_return all.size() == total + 3 && all.ends_with("end") ? "blocked, then whole" : "wrong";
}

task<std::vector<std::string>> play_all() {
  std::vector<task<std::string>> plays;
  for (const char* const steps :
       {"", "w", "ws", "wc", "wr", "r", "uc", "uwc", "usc", "wsr", "hs", "hc", "hr"})
    for (const bool reads_first : {true, false}) plays.push_back(play(steps, reads_first));
  plays.push_back(be_refused());
  plays.push_back(meet_backpressure());
  co_return co_await rondo::when_all(plays);
}

}  // namespace

TEST_CASE("half-closes, resets, refusals and backpressure end in a world as they do on loopback") {
  const std::vector<std::string> real = rondo::run(play_all);
  CHECK(real.back() == "blocked, then whole");
  const auto simulated = [&real](sim::world& /*world*/) -> task<> {
    const std::vector<std::string> seen = co_await play_all();
    for (std::size_t index = 0; index < real.size(); ++index) CHECK(seen.at(index) == real[index]);
  };
  sim::run_seeds({}, 5, simulated);
}
