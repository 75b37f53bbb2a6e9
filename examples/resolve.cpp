#include <chrono>
#include <rondo/core.hpp>
#include <rondo/io/stdio.hpp>
#include <rondo/net/dns.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <string>

#include "support/command_line.hpp"

namespace {

constexpr const char* usage = R"(usage: resolve [--reverse] [--timeout SECONDS] NAME
Prints the addresses of a host, best first; with --reverse, the name of an address. It gives up
after 30 seconds by default.)";

rondo::task<std::string> look_up(std::string name, bool reverse) {
  if (reverse) co_return co_await rondo::reverse_resolve(rondo::socket_address(name, 0)) + '\n';
  const std::vector<rondo::socket_address> found = co_await rondo::resolve(name);
  std::string lines;
  for (const rondo::socket_address& address : found) lines += address.host() + '\n';
  co_return lines;
}

rondo::task<> print_answer(std::string name, bool reverse, rondo::delay timeout) {
  const auto [answer, late] =
      co_await rondo::when_any(look_up(name, reverse), rondo::sleep(timeout));
  if (!answer) throw rondo::error(rondo::errc::timed_out, "resolve " + name);
  co_await rondo::standard_output().write(*answer);
}

int start(example::command_line& arguments) {
  const bool reverse = arguments.flag("--reverse");
  const std::chrono::duration<double> timeout(arguments.number("--timeout", 30.0, 0.001));
  const std::string name = arguments.operand("NAME");
  arguments.finish();
  rondo::run(print_answer, name, reverse, rondo::delay(timeout));
  return 0;
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
