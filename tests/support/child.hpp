#pragma once

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <concepts>
#include <csignal>
#include <cstdio>
#include <exception>
#include <rondo/base/unique_fd.hpp>
#include <string>

namespace test {

struct child_result {
  /// The exit code, or 128 plus the signal.
  int status = 0;
  /// Both stdout and stderr.
  std::string output;
};

/// Runs `body` in a forked child, for what changes or ends a process. The child must not use
/// Catch2: it prints what it finds. An exception is printed and gives status 1.
inline child_result in_child(std::invocable auto body) {
  const rondo::unique_fd capture(::open("/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  std::fflush(nullptr);
  const pid_t pid = ::fork();
  if (pid == 0) {
    for (const int number : {SIGABRT, SIGSEGV, SIGTERM, SIGINT}) std::signal(number, SIG_DFL);
    ::alarm(120);
    ::dup2(capture.get(), STDOUT_FILENO);
    ::dup2(capture.get(), STDERR_FILENO);
    int code = 0;
    try {
      body();
    } catch (const std::exception& failure) {
      std::puts(failure.what());
      code = 1;
    }
    std::fflush(nullptr);
    ::_exit(code);
  }
  int status = 0;
  ::waitpid(pid, &status, 0);
  child_result result{WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), {}};
  result.output.resize(static_cast<std::size_t>(::lseek(capture.get(), 0, SEEK_END)));
  if (::pread(capture.get(), result.output.data(), result.output.size(), 0) < 0) result.status = -1;
  return result;
}

/// For a child of `in_child`: root is refused nothing, so it becomes nobody.
inline void become_ordinary_user() {
  constexpr uid_t nobody = 65534;
  if (::geteuid() == 0) rondo::detail::check(::setuid(nobody), "setuid");
}

}  // namespace test
