#include <sys/socket.h>

#include <rondo/net/connection_errors.hpp>
#include <sstream>
#include <thread>

#include "support/child.hpp"
#include "support/test.hpp"

using rondo::log_level;

namespace {

/// Makes stderr a pipe, a socket or a terminal, and gives its other end.
int redirect_stderr(std::string_view kind) {
  std::array<int, 2> ends{};
  if (kind == "pipe") rondo::detail::check(::pipe(ends.data()), "pipe");
  if (kind == "socket") ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  if (kind == "terminal") {
    ends[0] = ::posix_openpt(O_RDWR | O_NOCTTY);
    ::unlockpt(ends[0]);
    ends[1] = ::open(::ptsname(ends[0]), O_WRONLY | O_NOCTTY);
  }
  ::dup2(ends[1], STDERR_FILENO);
  ::close(ends[1]);
  return ends[0];
}

std::size_t count_of(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

}  // namespace

TEST_CASE("logging neither waits for stderr's reader nor dies with it") {
  for (const char* kind : {"pipe", "socket", "terminal"}) {
    INFO(kind);
    const auto gone = test::in_child([kind] {
      std::signal(SIGPIPE, SIG_DFL);
      ::close(redirect_stderr(kind));
      rondo::write_log(log_level::error, "unheard");
      std::printf("alive");
    });
    CHECK((gone.status == 0 && gone.output == "alive"));

    const auto slow = test::in_child([kind] {
      const int reader = redirect_stderr(kind);
      for (char letter = 'a'; letter <= 'z'; ++letter)
        rondo::write_log(log_level::error, std::string(20'000, letter));
      std::string all;
      std::array<char, 4096> bytes{};
      while (!all.ends_with("z\n") && !all.ends_with("z\r\n"))
        all.append(bytes.data(),
                   static_cast<std::size_t>(::read(reader, bytes.data(), bytes.size())));
      std::erase_if(all, [](char each) { return each == '\r' || each == '\n'; });
      std::string expected;
      for (char letter = 'a'; letter <= 'z'; ++letter)
        expected += "rondo: " + std::string(20'000, letter);
      std::printf("%s", all == expected ? "whole and in order" : "garbled");
    });
    CHECK(slow.output == "whole and in order");
  }
}

TEST_CASE("lines past the rate are dropped and counted") {
  const auto ran = test::in_child([] {
    std::this_thread::sleep_for(1s);
    for (int line = 0; line < 1000; ++line) rondo::write_log(log_level::error, "flood");
    std::this_thread::sleep_for(1s);
    rondo::write_log(log_level::info, "calm");
  });
  std::size_t total = count_of(ran.output, "rondo: flood\n");
  CHECK(total < 500);
  std::istringstream lines(ran.output);
  for (std::string line; std::getline(lines, line);)
    if (line.ends_with(" log lines were dropped")) total += std::stoul(line.substr(7));
  CHECK(total == 1000);
  CHECK(ran.output.ends_with("rondo: calm\n"));
}

TEST_CASE("a log handler takes every line, and a peer's text cannot forge one") {
  const auto ran = test::in_child([] {
    std::vector<std::string> lines;
    rondo::set_log_handler([&lines](log_level level, std::string_view line) {
      lines.push_back(to_string(level) + (' ' + std::string(line)));
    });
    rondo::failure_log log;
    for (int line = 0; line < 1000; ++line)
      log.write("serve", std::make_exception_ptr(std::runtime_error("a\nrondo: b")));
    rondo::set_log_handler({});
    std::printf("%zu %s\n", lines.size(), lines.back().c_str());
    std::fflush(stdout);
    rondo::set_log_handler([](log_level, std::string_view) { throw std::runtime_error("broken"); });
    rondo::write_log(log_level::info, "kept");
  });
  CHECK(ran.output == "1000 error serve: a\\x0arondo: b\nrondo: kept\n");
}
