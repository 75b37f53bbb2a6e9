#include <random>
#include <rondo/lowlevel.hpp>
#include <rondo/rondo.hpp>
#include <set>

#include "support/child.hpp"
#include "support/sim.hpp"

using test::outcome_of;

namespace {

task<> chat(sim::world& world) {
  world.start("server", test::echo_on, std::uint16_t{7});
  co_await rondo::sleep(1ms);
  rondo::tcp_stream peer = co_await rondo::tcp_stream::connect("server", 7);
  const std::string words = std::to_string(world.random()());
  co_await test::write_and_shut_down(peer, words);
  const std::string heard = co_await test::read_to_end(peer);
  REQUIRE(heard == words);
}

task<> fail_at_seed_five(sim::world& world, std::vector<std::uint64_t>& tried) {
  tried.push_back(world.seed());
  if (world.seed() == 5) world.start("weak", test::fail_after, 2s, "broken");
  co_await rondo::sleep(3s);
}

task<> wait_for_nothing() {
  const rondo::event never;
  co_await never;
}

task<> tick_unrefd() {
  rondo::interval ticks(1s);
  ticks.unref();
  while (true) co_await ticks;
}

task<> note_name(std::string name, std::shared_ptr<std::string> order) {
  *order += name;
  co_return;
}

task<> count_starts(std::shared_ptr<int> starts, std::string own) {
  REQUIRE(own == "fresh");
  own = "used";
  if (++*starts == 1) co_await test::stay_up();
}

task<> resist(std::shared_ptr<test::trace> seen) {
  try {
    co_await rondo::shield(rondo::sleep(10s));
    seen->emplace_back("went on");
  } catch (const rondo::cancelled&) {
    seen->emplace_back("unwound");
  }
}

task<> pass_numbers(rondo::channel<int> in, rondo::channel<int> out) {
  while (const auto number = co_await in.receive()) co_await out.send(*number + 1);
}

task<> use_pipe() {
  auto ends = rondo::make_pipe();
  const std::string bytes(300'000, 'x');
  const auto got = co_await rondo::when_all(test::read_to_end(ends.first),
                                            test::write_and_shut_down(ends.second, bytes));
  REQUIRE(std::get<0>(got).size() == bytes.size());
}

}  // namespace

TEST_CASE("a seed gives one run, and another seed another") {
  std::set<std::uint64_t> digests;
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    const sim::report first = sim::run({.seed = seed}, chat);
    CHECK(sim::check_determinism({.seed = seed}, chat).digest == first.digest);
    digests.insert(first.digest);
  }
  CHECK(digests.size() == 20);
}

TEST_CASE("the check for determinism names the first event that differs") {
  const auto careless = [](sim::world& world) -> task<> {
    world.note("same");
    co_await rondo::sleep(1s);
    world.note("drew " + std::to_string(std::random_device()()));
  };
  const std::string said = test::failure_of([&] { sim::check_determinism({}, careless); });
  CHECK_THAT(said,
             has("seed 1 ran differently the second time, from event 3:\n  1.000000s test: drew"));
}

TEST_CASE("many seeds stop at the first that fails, which RONDO_SIM_SEED replays") {
  std::vector<std::uint64_t> tried;
  const auto search = [&] { sim::run_seeds({.seed = 3}, 10, fail_at_seed_five, tried); };
  const std::string said = test::failure_of(search);
  CHECK(said ==
        "seed 5 failed at 2.000000s: host weak threw: broken (replay it with RONDO_SIM_SEED=5)");
  ::setenv("RONDO_SIM_SEED", "5", 1);
  CHECK(test::failure_of(search) == said);
  ::setenv("RONDO_SIM_SEED", "five", 1);
  CHECK_THROWS_WITH(search(), has("RONDO_SIM_SEED is \"five\", not a number"));
  ::unsetenv("RONDO_SIM_SEED");
  CHECK(tried == std::vector<std::uint64_t>{3, 4, 5, 5});
}

TEST_CASE("a deadlock and the time limit end a run with each host's tasks") {
  const auto stuck = [](sim::world& world, task<> (*program)()) -> task<> {
    world.start("down", test::stay_up).crash();
    world.start("ticker", tick_unrefd);
    co_await world.start("waiter", program);
  };
  const std::string deadlock = test::failure_of([&] { sim::run({}, stuck, wait_for_nothing); });
  CHECK_THAT(deadlock, has("failed at 0.000000s: deadlock") && has("host down is down") &&
                           has("host waiter:\ntask") && has("wait_for_nothing") &&
                           has("waits: wait for an event") &&
                           has("wait for the end of host waiter"));
  const auto slow = []() -> task<> { co_await rondo::sleep(1h); };
  const std::string late = test::failure_of([&] { sim::run({.time_limit = 1min}, stuck, +slow); });
  CHECK_THAT(late, has("failed at 60.000000s: it is past the time limit") && has("waits: sleep"));
}

TEST_CASE("what is no std::exception leaves a run as it is") {
  const auto ran = test::in_child([] {
    const auto odd = [](sim::world& /*world*/) -> task<> {
      co_await rondo::next_tick();
      throw 42;
    };
    rondo::set_log_handler(
        [](rondo::log_level, std::string_view line) { std::puts(std::string(line).c_str()); });
    try {
      sim::run({.seed = 9}, odd);
    } catch (int number) {
      std::printf("%d", number);
    }
  });
  CHECK_THAT(ran.output, has("RONDO_SIM_SEED=9)\n42"));
}

TEST_CASE("the seed orders hosts that are ready together") {
  std::set<std::string> orders;
  const auto race = [&orders](sim::world& world) -> task<> {
    const auto order = std::make_shared<std::string>();
    for (const char* const name : {"a", "b", "c"}) world.start(name, note_name, name, order);
    co_await rondo::sleep(1ms);
    orders.insert(*order);
  };
  sim::run_seeds({}, 100, race);
  CHECK(orders.size() == 6);
}

SIM_TEST("awaiting a host lasts through restarts, and gives what it threw", 10) {
  const auto starts = std::make_shared<int>();
  sim::host& twice = world.start("twice", count_starts, starts, "fresh");
  co_await rondo::sleep(1s);
  co_await rondo::when_all(twice, twice.crash_and_restart(5s));
  CHECK((*starts == 2 && !twice.is_running() && world.elapsed() == 6s));
  sim::host& weak = world.start("weak", test::fail_after, 1s, "broken");
  const test::outcome ended = co_await outcome_of(rondo::with_timeout(1min, weak));
  CHECK(ended.what == "broken");
}

SIM_TEST("a crash unwinds a host at once, through shields, even from its own task", 10) {
  const auto seen = std::make_shared<test::trace>();
  sim::host& stubborn = world.start("stubborn", resist, seen);
  co_await rondo::sleep(1s);
  stubborn.crash();
  CHECK(*seen == test::trace{"unwound"});
  sim::host* self = nullptr;
  const auto suicidal = [&]() -> task<> {
    self->crash();
    co_await resist(seen);
  };
  self = &world.start("self", std::ref(suicidal));
  co_await rondo::sleep(1min);
  CHECK(*seen == test::trace{"unwound", "unwound"});
}

SIM_TEST("hosts may share a channel, but not a socket", 10) {
  const rondo::channel<int> there(0);
  const rondo::channel<int> back(0);
  world.start("adder", pass_numbers, there, back);
  co_await there.send(1);
  const auto answer = co_await back.receive();
  CHECK(answer == 2);
  const auto listener = std::make_shared<rondo::tcp_listener>(test::listen_on_loopback());
  listener->ref();
  sim::host& thief = world.start("thief", [listener] { return listener->accept(); });
  const test::outcome ended = co_await outcome_of(rondo::with_timeout(1s, thief));
  CHECK_THAT(ended.what, has("belongs to the host that made it"));
}

SIM_TEST("pool jobs, pipes, names and the clocks work on a host", 10) {
  const int sum = co_await rondo::blocking([](int a, int b) { return a + b; }, 2, 3);
  CHECK((sum == 5 && rondo::current_phase() == phase::poll && world.elapsed() > 0s));
  const rondo::thread_pool single("single", 1);
  std::string order;
  const auto add = [&order](char letter) { order += letter; };
  co_await rondo::when_all(single.run(add, 'a'), single.run(add, 'b'), single.run(add, 'c'));
  CHECK(order == "abc");
  sim::host& other = world.start("Other", use_pipe);
  co_await other;
  const auto found = co_await rondo::resolve("other", 80);
  const std::string name = co_await rondo::reverse_resolve(found.front());
  const test::outcome unknown = co_await outcome_of(rondo::resolve("elsewhere.test"));
  CHECK((found == std::vector{other.address(80)} && name == "Other"));
  CHECK(unknown.code == std::error_code(EAI_NONAME, rondo::dns_category()));
  co_await rondo::sleep(10s);
  CHECK(rondo::unix_time() == 1'893'456'010);
}

SIM_TEST("a task that polls does not stop the clock", 1) {
  sim::host& slow = world.start("slow", test::value_after, 5ms, 1);
  while (slow.is_running()) co_await rondo::immediate();
  CHECK(world.elapsed() == 5ms);
}

SIM_TEST("what is not simulated says so", 1) {
  const rondo::command program("true");
  const test::outcome child = co_await outcome_of(program.run());
  const test::outcome named =
      co_await outcome_of(rondo::unix_stream::connect(rondo::unix_address("socket")));
  const test::outcome nested =
      co_await outcome_of(rondo::blocking([] { rondo::run(test::stay_up); }));
  CHECK_THAT(child.what, has("a child process is not simulated"));
  CHECK_THAT(named.what, has("a Unix socket with a name is not simulated"));
  CHECK_THAT(nested.what, has("a loop inside a host is not simulated"));
  CHECK_THROWS_WITH(rondo::fs::watcher(), has("a file watcher is not simulated"));
  CHECK_THROWS_WITH(rondo::udp_socket::bind("0.0.0.0", 0).join_group("239.1.2.3"),
                    has("multicast is not simulated"));
  CHECK_THROWS_WITH(sim::run({}, chat), has("call it outside any other"));
  CHECK_THROWS_WITH(world.start("test", test::stay_up), has("there is a host called test already"));
  CHECK_THROWS_WITH(world.own_host().restart(), has("is running; crash it first"));
}

TEST_CASE("a task that is unwound at the world's end starts no host") {
  int starts = 0;
  const auto count = [&starts]() -> task<> {
    ++starts;
    co_await test::stay_up();
  };
  const auto crash_for_a_while = [](sim::host* victim) -> task<> {
    const std::shared_ptr<sim::host> guard(victim, [](sim::host* down) { down->restart(); });
    victim->crash();
    co_await test::stay_up();
  };
  const auto scenario = [&](sim::world& world) -> task<> {
    sim::host& victim = world.start("victim", count);
    co_await rondo::sleep(1s);
    rondo::spawn(crash_for_a_while, &victim);
    co_await rondo::sleep(1s);
  };
  sim::run({}, scenario);
  CHECK(starts == 1);
}
