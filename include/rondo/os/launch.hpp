#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <optional>
#include <rondo/base/error.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/os/fork_launch.hpp>
#include <rondo/os/pidfd.hpp>
#include <rondo/pool/thread_pool.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Starting a program. `posix_spawn` shares the parent's memory until the exec, so its cost does not
// grow with the heap. It waits for that exec, and so runs on a worker.

namespace rondo::detail {

struct launch_plan {
  /// The program comes first.
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string search_path;
  std::optional<std::string> directory;
  /// By the number that the child knows them by. It inherits those of 0 to 2 that are not here.
  std::map<int, unique_fd> descriptors;
  /// One of `POSIX_SPAWN_SETPGROUP` and `POSIX_SPAWN_SETSID`, or 0.
  short grouping = 0;
  child_identity identity;
};

[[gnu::visibility("default")]] inline const thread_pool& spawn_pool() {
  static const thread_pool pool("rondo-spawn", 4);
  return pool;
}

class launcher {
 public:
  /// Blocks. Gives the child's pidfd and its number.
  static std::pair<unique_fd, pid_t> launch(launch_plan plan) {
    return launcher(std::move(plan)).start();
  }

  launcher(launcher&&) = delete;
  ~launcher() {
    ::posix_spawn_file_actions_destroy(&actions_);
    ::posix_spawnattr_destroy(&attributes_);
  }

 private:
  explicit launcher(launch_plan plan)
      : plan_(std::move(plan)), what_("spawn " + plan_.arguments.front()) {
    ::posix_spawn_file_actions_init(&actions_);
    ::posix_spawnattr_init(&attributes_);
  }

  std::pair<unique_fd, pid_t> start() {
    require_pidfds(what_);
    enter_directory();
    arrange_descriptors();
    reset_signals();
    const std::string program = find_program();
    pid_t pid = 0;
    int failure = spawn_program(pid, program);
    if (failure == ENOEXEC) {
      // As `execvp` does, take a file with no `#!` for a shell script.
      plan_.arguments.front() = program;
      plan_.arguments.insert(plan_.arguments.begin(), {"/bin/sh", "--"});
      failure = spawn_program(pid, "/bin/sh");
    }
    require(failure);
    plan_.descriptors.clear();
    return {open_child_pidfd(pid), pid};
  }

  int spawn_program(pid_t& pid, const std::string& program) {
    if (plan_.identity.is_set())
      return fork_and_exec(
          pid, {program.c_str(), pointers_to(plan_.arguments).data(),
                pointers_to(plan_.environment).data(), plan_.descriptors, first_unused_descriptor(),
                directory_.get(), plan_.grouping, plan_.identity});
    return ::posix_spawn(&pid, program.c_str(), &actions_, &attributes_,
                         pointers_to(plan_.arguments).data(),
                         pointers_to(plan_.environment).data());
  }

  void require(int number) const {
    if (number != 0) throw_errno(number, what_);
  }

  static std::vector<char*> pointers_to(std::vector<std::string>& texts) {
    std::vector<char*> pointers(texts.size() + 1);
    std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
    return pointers;
  }

  // Opened here, so that a missing folder is not taken for a missing program.
  void enter_directory() {
    if (!plan_.directory) return;
    const std::string what = what_ + " in " + *plan_.directory;
    directory_ =
        own_new_fd(::open(plan_.directory->c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), what);
    require(::posix_spawn_file_actions_addfchdir_np(&actions_, directory_.get()));
  }

  [[nodiscard]] int first_unused_descriptor() const noexcept {
    const int highest = plan_.descriptors.empty() ? 0 : plan_.descriptors.rbegin()->first;
    return std::max(highest, STDERR_FILENO) + 1;
  }

  void arrange_descriptors() {
    const int first_free = first_unused_descriptor();
    for (auto& [number, source] : plan_.descriptors) {
      // A source among the targets could be overwritten before its turn.
      if (source.get() < first_free)
        source.reset(check(::fcntl(source.get(), F_DUPFD_CLOEXEC, first_free), what_));
      require(::posix_spawn_file_actions_adddup2(&actions_, source.get(), number));
    }
    for (int number = STDERR_FILENO + 1; number < first_free; ++number)
      if (!plan_.descriptors.contains(number))
        require(::posix_spawn_file_actions_addclose(&actions_, number));
    require(::posix_spawn_file_actions_addclosefrom_np(&actions_, first_free));
  }

  void reset_signals() {
    sigset_t signals;
    ::sigemptyset(&signals);
    require(::posix_spawnattr_setsigmask(&attributes_, &signals));
    // `sigfillset` leaves out glibc's own two signals, which the child would then ignore.
    std::memset(&signals, 0xff, sizeof signals);
    require(::posix_spawnattr_setsigdefault(&attributes_, &signals));
    const int flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | plan_.grouping;
    require(::posix_spawnattr_setflags(&attributes_, static_cast<short>(flags)));
  }

  // `posix_spawnp` would search this process's PATH, not the child's.
  [[nodiscard]] std::string find_program() const {
    const std::string& name = plan_.arguments.front();
    if (name.empty() || name.find('/') != std::string::npos) return name;
    const int from = directory_ ? directory_.get() : AT_FDCWD;
    const std::string& folders = plan_.search_path;
    int failure = ENOENT;
    for (std::size_t begin = 0, end = 0; begin <= folders.size(); begin = end + 1) {
      end = std::min(folders.find(':', begin), folders.size());
      std::string candidate = (end > begin ? folders.substr(begin, end - begin) : ".") + '/' + name;
      struct stat status{};
      if (::fstatat(from, candidate.c_str(), &status, 0) < 0 || !S_ISREG(status.st_mode)) continue;
      if (::faccessat(from, candidate.c_str(), X_OK, AT_EACCESS) == 0) return candidate;
      failure = EACCES;
    }
    throw_errno(failure, what_);
  }

  [[nodiscard]] unique_fd open_child_pidfd(pid_t pid) const {
    unique_fd pidfd = open_pidfd(pid);
    if (pidfd) return pidfd;
    const int number = errno;
    if (number == ESRCH)
      throw_errno(ECHILD, what_ + ", which other code reaped; SIGCHLD must not be ignored");
    ::kill(plan_.grouping != 0 ? -pid : pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
    throw_errno(number, what_ + ", opening its pidfd");
  }

  launch_plan plan_;
  std::string what_;
  unique_fd directory_;
  posix_spawn_file_actions_t actions_{};
  posix_spawnattr_t attributes_{};
};

}  // namespace rondo::detail
