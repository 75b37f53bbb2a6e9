#include <algorithm>
#include <chrono>
#include <csignal>
#include <rondo/io.hpp>
#include <rondo/os.hpp>
#include <rondo/sync.hpp>
#include <rondo/time.hpp>
#include <string>
#include <thread>

#include "support/listen.hpp"

namespace {

constexpr const char* usage = R"(usage: run_jobs [-j N] [--timeout SECONDS] < COMMANDS
Has /bin/sh run each line of stdin, N at a time; the default is one for each core. A job's output
is printed whole when it ends. A job that takes longer than SECONDS, or writes over 256 MiB, is
killed with all that it started. The exit status is 1 if any job failed.)";

class job_runner {
 public:
  explicit job_runner(rondo::delay timeout) noexcept : timeout_(timeout) {}

  rondo::task<> start_all(rondo::group& jobs) {
    // Linux takes no longer argument than this.
    rondo::reader lines(rondo::standard_input(), 128 * 1024 - 1);
    for (std::size_t number = 1;; ++number) {
      co_await jobs.vacancy();
      std::optional<std::string> line = co_await lines.read_line();
      if (!line) break;
      if (line->starts_with(byte_order_mark)) line->erase(0, byte_order_mark.size());
      if (line->find_first_of(std::string_view("\0\r", 2)) != std::string::npos)
        throw std::runtime_error("line " + std::to_string(number) +
                                 " has a NUL or a lone CR; save the commands as UTF-8 with LF or "
                                 "CRLF line ends");
      if (line->find_first_not_of(" \t") != std::string::npos)
        jobs.spawn(&job_runner::run, this, number, std::move(*line));
    }
  }

  [[nodiscard]] bool all_succeeded() const noexcept { return all_succeeded_; }

 private:
  static constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

  rondo::task<> run(std::size_t number, std::string script) {
    rondo::captured_output ran;
    std::string failure;
    try {
      ran = co_await rondo::command::shell(script).process_group().capture(
          {.limit = 256 << 20, .timeout = timeout_});
      if (!ran.status.success()) failure = ran.status.to_string();
      if (ran.timed_out) failure = "timed out";
    } catch (const rondo::error& problem) {
      failure = std::string("failed (") + problem.what() + ')';
    }
    if (!failure.empty()) {
      all_succeeded_ = false;
      if (!ran.errors.empty() && !ran.errors.ends_with('\n')) ran.errors += '\n';
      ran.errors +=
          "run_jobs: line " + std::to_string(number) + ' ' + failure + ": " + script + '\n';
    }
    // The two streams often lead to the same place.
    const rondo::permit turn = co_await printing_.lock();
    if (!ran.output.empty()) co_await rondo::standard_output().write(ran.output);
    if (!ran.errors.empty()) co_await rondo::standard_error().write(ran.errors);
  }

  rondo::delay timeout_;
  rondo::mutex printing_;
  bool all_succeeded_ = true;
};

rondo::task<int> run_jobs(std::size_t at_once, rondo::delay timeout) {
  // Jobs are in process groups of their own, which a terminal's Ctrl-C does not reach. Cancelling
  // them does.
  const rondo::signal_watcher interrupt(SIGINT, SIGTERM);
  job_runner runner(timeout);
  auto all = rondo::with_group({.limit = at_once},
                               [&runner](rondo::group& jobs) { return runner.start_all(jobs); });
  const auto [finished, signal] = co_await rondo::when_any(std::move(all), interrupt.next());
  if (!finished) co_return 128 + *signal;
  co_return runner.all_succeeded() ? 0 : 1;
}

int start(example::command_line& arguments) {
  const std::size_t cores = std::max(std::thread::hardware_concurrency(), 1U);
  const auto at_once = arguments.number<std::size_t>("-j", cores, 1);
  const std::chrono::duration<double> timeout(
      arguments.number("--timeout", std::numeric_limits<double>::max(), 0.001));
  arguments.finish();
  example::raise_descriptor_limit();
  return rondo::run(run_jobs, at_once, rondo::delay(timeout));
}

}  // namespace

int main(int argc, char** argv) { return example::main(argc, argv, usage, start); }
