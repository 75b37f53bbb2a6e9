#include <chrono>
#include <cstdio>
#include <rondo/time.hpp>

#include "support/command_line.hpp"

namespace {

constexpr const char* usage = R"(usage: unref_timer SECONDS
Runs an unref'd timer of that length beside a ref'd one of 5 seconds. Under 5, both fire. Over 5,
the program exits at 5 seconds, and the unref'd timer never runs: it is not run early.)";

using seconds = std::chrono::duration<double>;

void report(const char* what, rondo::time_point start) {
  std::printf("%s at %.1f s\n", what, seconds(rondo::now() - start).count());
  std::fflush(stdout);
}

rondo::task<> background(seconds length, rondo::time_point start) {
  co_await rondo::sleep(length).unref();
  report("unref'd timer fired", start);
}

rondo::task<> both_timers(seconds length, rondo::time_point start) {
  rondo::spawn(background, length, start);
  co_await rondo::sleep(seconds(5));
  report("ref'd timer fired", start);
}

int start(example::command_line& arguments) {
  const seconds length(example::to_number<double>(arguments.operand("SECONDS"), "SECONDS"));
  arguments.finish();
  const rondo::time_point began = rondo::now();
  rondo::run(both_timers, length, began);
  report("exit", began);
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
