// RONDO_FAULT_SEEDS asks for more seeds than the quick default. Memory that leaks is found where
// this runs under AddressSanitizer, which also turns off the cache that hides most allocations.

#include "faults.hpp"

#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>
#include <optional>
#include <rondo/diagnostics/task_dump.hpp>
#include <rondo/http/error.hpp>
#include <rondo/sync/when_any.hpp>
#include <string>

#include "scenarios.hpp"
#include "support/test.hpp"

namespace {

using faults::scenario;

task<> call_it_a_hang() {
  co_await rondo::sleep(20s);
  throw faults::broken_promise("it hung:\n" + rondo::dump_tasks());
}

task<> unless_it_hangs(const scenario& played, const std::filesystem::path& folder) {
  co_await rondo::when_any(call_it_a_hang(), played.run(folder));
}

/// Gives the failure's text, if the scenario failed in a way that a fault may cause.
std::optional<std::string> play(const scenario& played, std::invocable auto before_loop,
                                std::invocable auto in_loop, std::invocable auto after_loop) {
  const test::scratch_folder folder;
  const std::size_t descriptors = test::open_descriptors();
  std::exception_ptr failure;
  before_loop();
  try {
    rondo::run([&] {
      in_loop();
      return unless_it_hangs(played, folder.path());
    });
  } catch (...) {
    failure = std::current_exception();
  }
  after_loop();
  REQUIRE(test::descriptors_return_to(descriptors));
  REQUIRE(::waitpid(-1, nullptr, WNOHANG) < 0);
  try {
    if (failure) std::rethrow_exception(failure);
    return std::nullopt;
  } catch (const std::runtime_error& clear) {
    return clear.what();
  } catch (const std::bad_alloc& clear) {
    return clear.what();
  }
}

std::optional<std::string> play(const scenario& played, faults::plan plan) {
  return play(played, [] {}, [plan] { faults::inject(plan); }, [] {});
}

std::uint64_t seeds() {
  const char* const setting = std::getenv("RONDO_FAULT_SEEDS");
  return setting != nullptr ? std::stoull(setting) : 25;
}

// The first run also makes what a process keeps for good, such as the descriptor for signals.
void warm_up(const scenario& played) {
  const test::scratch_folder folder;
  rondo::run(played.run, folder.path());
}

/// Refuses the first use of a resource, then only the second, and so on until none is refused.
void refuse_each_in_turn(faults::ration& resource, const char* name) {
  for (const scenario& played : faults::scenarios()) {
    warm_up(played);
    long number = 0;
    long failures = 0;
    for (bool refused = true; refused;) {
      INFO(played.name << ", refusing number " << ++number);
      const auto failure = play(
          played, [&] { resource.refuse_number(number); }, [] {},
          [&] { refused = resource.end(); });
      INFO(failure.value_or(""));
      REQUIRE((refused || !failure));
      failures += failure ? 1 : 0;
    }
    CHECK(failures > 0);
    std::printf("%s: %ld %s refused\n", played.name, number - 1, name);
  }
}

}  // namespace

TEST_CASE("short, interrupted, late and reordered I/O changes nothing") {
  for (const scenario& played : faults::scenarios()) {
    warm_up(played);
    for (std::uint64_t seed = 1; seed <= (played.uses_streams ? seeds() : 3); ++seed) {
      INFO(played.name << ", seed " << seed);
      if (const auto failure = play(played, {.seed = seed})) FAIL(*failure);
    }
  }
}

TEST_CASE("when calls fail, data is intact or the error says why") {
  for (const scenario& played : faults::scenarios()) {
    if (!played.uses_streams) continue;
    std::uint64_t failures = 0;
    for (std::uint64_t seed = 1; seed <= 2 * seeds(); ++seed) {
      INFO(played.name << ", seed " << seed);
      const auto failure = play(played, {.seed = seed, .fail_one_in = 4U << (seed % 10)});
      if (!failure) continue;
      ++failures;
      CHECK_THAT(*failure, has("Cannot allocate memory") || has("Too many open files") ||
                               has("No buffer space") || has("Connection reset") ||
                               has("Broken pipe") || has("not connected") ||
                               has("Unexpected end") ||
                               has(std::error_code(rondo::http::errc::unanswered).message()) ||
                               has("the server said that it failed"));
    }
    CHECK(failures > 0);
    CHECK(failures < 2 * seeds());
  }
  const bool ring = rondo::loop().backend() == rondo::backend::io_uring;
  for (std::size_t kind = 0; kind < faults::names.size(); ++kind) {
    std::printf("%s: %zu\n", faults::names[kind], faults::struck[kind].load());
    CHECK((faults::struck[kind] > 0) == (ring || kind != faults::no_ring_buffer));
  }
}

TEST_CASE("failing each allocation in turn leaks and hangs nothing") {
  refuse_each_in_turn(faults::allocations, "allocations");
}

TEST_CASE("failing each new descriptor in turn leaks and hangs nothing") {
  refuse_each_in_turn(faults::descriptors, "descriptors");
}
