#pragma once

#include <cstdint>
#include <cstdlib>
#include <rondo/net/serve.hpp>
#include <rondo/sim.hpp>
#include <string>

#include "support/sockets.hpp"
#include "support/test.hpp"

namespace sim = rondo::sim;

namespace test {

/// `usual`, unless RONDO_TEST_SEEDS asks for a longer search.
inline std::uint64_t seed_count(std::uint64_t usual) {
  const char* const setting = std::getenv("RONDO_TEST_SEEDS");
  return setting != nullptr ? std::stoull(setting) : usual;
}

/// Runs a scenario for some seeds, which must leak no descriptor.
inline void run_worlds(task<> (*scenario)(sim::world&), std::uint64_t seeds) {
  const std::size_t before = open_descriptors();
  sim::run_seeds({}, seeds, scenario);
  REQUIRE(descriptors_return_to(before));
}

inline task<> stay_up() { co_await rondo::sleep(rondo::forever); }

inline task<> echo_on(std::uint16_t port) {
  auto listener = rondo::tcp_listener::bind("0.0.0.0", port);
  co_await rondo::serve(listener, echo);
}

/// The text of what `run` throws; empty if it does not.
inline std::string failure_of(std::invocable auto run) {
  try {
    run();
  } catch (const sim::failure& failed) {
    return failed.what();
  }
  return {};
}

}  // namespace test

#define SIM_COROUTINE(name, body, seeds)               \
  static task<> body(sim::world& world);               \
  TEST_CASE(name) { test::run_worlds(body, (seeds)); } \
  static task<> body([[maybe_unused]] sim::world& world)

/// A test case whose body is a scenario.
#define SIM_TEST(name, seeds) SIM_COROUTINE(name, TEST_JOIN(scenario_, __COUNTER__), seeds)
