#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <rondo/base/background_writer.hpp>
#include <rondo/base/error.hpp>
#include <rondo/base/log.hpp>
#include <rondo/base/signal_mask.hpp>
#include <rondo/base/unique_fd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Running under a service manager, or as a container's first process.

namespace rondo {
namespace detail {

inline std::string_view environment_value(const char* name) noexcept {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline bool activation_is_for_this_process() {
  return environment_value("LISTEN_PID") == std::to_string(::getpid());
}

/// A Unix datagram socket, with the address of the service manager's.
struct manager_link {
  [[nodiscard]] ssize_t send(std::string_view state, int flags) const noexcept {
    return ::sendto(socket.get(), state.data(), state.size(), flags | MSG_NOSIGNAL,
                    reinterpret_cast<const sockaddr*>(&address), size);
  }

  unique_fd socket;
  sockaddr_un address;
  socklen_t size;
};

inline void notify_blocking(const manager_link& manager, std::string_view state) noexcept {
  ssize_t count = 0;
  do count = manager.send(state, 0);
  while (count < 0 && errno == EINTR);
  if (count < 0) log_line(log_level::error, {"notify the service manager: ", std::strerror(errno)});
}

/// Passes signals on to `child` and reaps whatever ends, until `child` does.
[[noreturn, gnu::cold]] inline void act_as_init(pid_t child) noexcept {
  sigset_t all;
  ::sigfillset(&all);
  while (true) {
    siginfo_t about{};
    const int number = ::sigwaitinfo(&all, &about);
    // What the terminal sends has reached the child too.
    if (number > 0 && number != SIGCHLD && about.si_code != SI_KERNEL) ::kill(child, number);
    int status = 0;
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;)
      if (ended == child) ::_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  }
}

}  // namespace detail

struct activated_socket {
  unique_fd descriptor;
  /// The unit's `FileDescriptorName`, or `unknown`.
  std::string name;
};

/// Takes the sockets that systemd passed to this process, to `adopt`; none if it passed none.
/// It changes the environment, so that it happens once: call it before starting threads.
[[nodiscard]] inline std::vector<activated_socket> take_activated_sockets() {
  constexpr int first = 3;
  std::vector<activated_socket> sockets;
  if (!detail::activation_is_for_this_process()) return sockets;
  const std::string_view text = detail::environment_value("LISTEN_FDS");
  unsigned count = 0;
  if (const auto [end, problem] = std::from_chars(text.begin(), text.end(), count);
      problem != std::errc{} || end != text.end())
    detail::throw_errno(EINVAL, "LISTEN_FDS is \"" + std::string(text) + "\", not a count");
  std::string_view names = detail::environment_value("LISTEN_FDNAMES");
  for (int fd = first; sockets.size() < count; ++fd) {
    detail::check(::fcntl(fd, F_SETFD, FD_CLOEXEC), "take activated socket " + std::to_string(fd));
    const std::string_view name = names.substr(0, names.find(':'));
    sockets.push_back({unique_fd(fd), std::string(name.empty() ? "unknown" : name)});
    names.remove_prefix(std::min(name.size() + 1, names.size()));
  }
  for (const char* const name : {"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"}) ::unsetenv(name);
  return sockets;
}

/// Sends lines such as `READY=1` to systemd, without waiting: if its socket is full, a thread sends
/// them in order as it makes room. False if no manager is listening.
inline bool notify_service_manager(std::string_view state) {
  const std::string_view path = detail::environment_value("NOTIFY_SOCKET");
  if (path.empty() || detail::thread_simulator != nullptr) return false;
  const std::string what = "notify the service manager at " + std::string(path);
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path || (path[0] != '/' && path[0] != '@'))
    detail::throw_errno(EINVAL, what);
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());
  detail::manager_link manager{
      detail::own_new_fd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), what), address, size};

  using queue = detail::background_writer<detail::manager_link, detail::notify_blocking>;
  constexpr std::size_t max_backlog = 4096;
  if (queue::backlog() == 0) {
    if (manager.send(state, MSG_DONTWAIT) >= 0) return true;
    if (errno != EAGAIN) detail::throw_errno(errno, what);
  }
  if (queue::backlog() > max_backlog) detail::throw_errno(ENOBUFS, what + ", which does not read");
  queue::post(std::move(manager), state);
  return true;
}

/// Does nothing unless this process is PID 1, which gets no default signal actions and must reap
/// orphans. Then it forks, and returns in the child. The parent passes signals on, reaps, and exits
/// as the child does. Call it first in `main`, before any thread or loop.
inline void leave_pid_1_to_an_init() {
  if (::getpid() != 1) return;
  const bool activated = detail::activation_is_for_this_process();
  const detail::blocked_signals until_forked;
  std::fflush(nullptr);
  const pid_t child = detail::check(::fork(), "fork from PID 1");
  if (child > 0) detail::act_as_init(child);
  if (activated) ::setenv("LISTEN_PID", std::to_string(::getpid()).c_str(), 1);
}

}  // namespace rondo
