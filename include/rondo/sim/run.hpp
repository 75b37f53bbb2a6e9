#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <rondo/sim/runner.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

namespace sim {

/// A test's function: it takes the `world`, and then the `Args` that all its runs share.
template <class F, class... Args>
concept scenario = async_invocable<F&, world&, Args&...> &&
                   std::is_void_v<await_result_t<std::invoke_result_t<F&, world&, Args&...>>>;

}  // namespace sim

namespace detail {

inline std::optional<std::uint64_t> seed_from_environment() {
  const char* const setting = std::getenv("RONDO_SIM_SEED");
  if (setting == nullptr || *setting == '\0') return std::nullopt;
  const auto seed = parse_decimal<std::uint64_t>(setting);
  if (!seed)
    throw_errno(EINVAL, std::string("RONDO_SIM_SEED is \"") + setting + "\", not a number");
  return seed;
}

inline simulated_system& running_system() {
  if (thread_simulator == nullptr) throw usage_error("rondo: no simulation is running");
  return static_cast<simulated_system&>(*thread_simulator);
}

}  // namespace detail

namespace sim {

/// Makes a world, and runs `function(world, args...)` in it until that returns. Hosts that are
/// still running are then crashed. Throws `failure` for an exception that nobody handled or
/// awaited, for a deadlock, and at the time limit.
template <class F, class... Args>
  requires scenario<F, Args...>
report run(options given, F&& function, Args&&... args) {
  given.seed = detail::seed_from_environment().value_or(given.seed);
  const char* const tracing = std::getenv("RONDO_SIM_TRACE");
  given.trace =
      given.trace || (tracing != nullptr && *tracing != '\0' && tracing != std::string_view("0"));
  return runner(given, [&](world& made) { return async_invoke(function, made, args...); }).run();
}

/// `run` for `count` seeds from that of the options, up to the first that fails. The report has the
/// last seed, and totals. With `RONDO_SIM_SEED`, only that one is run.
template <class F, class... Args>
  requires scenario<F, Args...>
report run_seeds(options given, std::uint64_t count, F&& function, Args&&... args) {
  if (count == 0) throw usage_error("rondo: run_seeds needs at least one seed");
  report total = sim::run(given, function, args...);
  for (count = detail::seed_from_environment() ? 1 : count; count > 1; --count) {
    ++given.seed;
    const report next = sim::run(given, function, args...);
    total = {next.seed, detail::hash_bytes(detail::to_hex(next.digest), total.digest),
             total.events + next.events, total.elapsed + next.elapsed};
  }
  return total;
}

/// Runs one seed twice, and throws a `failure` that names the first event in which the runs differ.
/// That finds a program which lets in the real clock, real randomness or an earlier run's state.
template <class F, class... Args>
  requires scenario<F, Args...>
report check_determinism(options given, F&& function, Args&&... args) {
  std::array<std::vector<std::string>, 2> logs;
  report ran;
  std::exception_ptr thrown;
  for (std::vector<std::string>& log : logs) {
    given.on_event = [&log](std::string_view line) { log.emplace_back(line); };
    try {
      ran = sim::run(given, function, args...);
      log.emplace_back("the end");
    } catch (const failure& failed) {
      ran = failed.run;
      log.emplace_back(failed.what());
      thrown = std::current_exception();
    }
  }
  const auto [first, second] = std::ranges::mismatch(logs[0], logs[1]);
  if (first != logs[0].end())
    throw failure(
        "seed " + std::to_string(ran.seed) + " ran differently the second time, from event " +
            std::to_string(first - logs[0].begin() + 1) + ":\n  " + *first + "\n  " + *second,
        ran);
  if (thrown) std::rethrow_exception(thrown);
  return ran;
}

/// The running world's `random` and `note`, for code on a host.
[[nodiscard]] inline random_source& random() { return detail::running_system().program_luck; }
inline void note(std::string_view text) { detail::running_system().note(text); }

}  // namespace sim

}  // namespace rondo
