#include <csignal>
#include <rondo/core.hpp>
#include <rondo/fs/copy_file.hpp>
#include <rondo/os/signal_watcher.hpp>
#include <rondo/sync/when_any.hpp>

#include "support/command_line.hpp"

namespace {

namespace fs = rondo::fs;

constexpr const char* usage = R"(usage: copy_file SRC DST
Copies a file to DST, or into it if it is a folder, keeping its holes. If the copy fails or is
interrupted, DST stays as it was.)";

rondo::task<int> copy_file(fs::path from, fs::path to) {
  // Caught, a signal cancels the copy, which then removes its unfinished file.
  const rondo::signal_watcher interrupt(SIGINT, SIGTERM);
  const auto existing = co_await rondo::as_result(fs::stat(to));
  if (existing && existing->is_directory()) to /= from.filename();
  const auto [copied, signal] = co_await rondo::when_any(fs::copy_file(from, to), interrupt.next());
  co_return copied ? 0 : 128 + *signal;
}

int start(example::command_line& arguments) {
  const fs::path from = arguments.operand("SRC");
  const fs::path to = arguments.operand("DST");
  arguments.finish();
  return rondo::run(copy_file, from, to);
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
