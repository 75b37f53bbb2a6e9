#pragma once

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <rondo/base/bytes.hpp>
#include <string>

namespace test {

/// For a child of `in_child`: its mounts then end with it. False without the privilege.
inline bool enter_own_mount_namespace() {
  return ::unshare(CLONE_NEWNS) == 0 &&
         ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

/// A FUSE file system in which every name is a file that holds `data`. Before each open, read and
/// flush it sends a byte over a socket and waits for one back, and fails the call if none comes.
class asking_file_system {
 public:
  /// Serves from a child process. False if FUSE is not allowed.
  static bool mount(const std::string& folder, int socket) {
    const int device = ::open("/dev/fuse", O_RDWR | O_CLOEXEC);
    const std::string options =
        "fd=" + std::to_string(device) + ",rootmode=40000,user_id=0,group_id=0";
    if (device < 0 || ::mount("test", folder.c_str(), "fuse", 0, options.c_str()) < 0) return false;
    if (::fork() == 0) asking_file_system(device, socket).serve();
    ::close(device);
    return true;
  }

 private:
  asking_file_system(int device, int socket) : device_(device), socket_(socket) {}

  [[noreturn]] void serve() {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::array<char, 16384> request{};
    while (::read(device_, request.data(), request.size()) > 0 || errno == ENOENT) {
      std::memcpy(&header_, request.data(), sizeof header_);
      answer();
    }
    ::_exit(0);
  }

  void answer() const {
    fuse_init_out greeting{};
    greeting.major = FUSE_KERNEL_VERSION;
    greeting.minor = 31;
    greeting.max_write = 4096;
    fuse_entry_out entry{};
    entry.nodeid = entry.attr.ino = 2;
    entry.entry_valid = entry.attr_valid = 3600;
    entry.attr.mode = S_IFREG | 0644;
    entry.attr.size = 4;
    entry.attr.nlink = 1;
    const fuse_attr_out status{
        .attr_valid = 3600, .attr_valid_nsec = 0, .dummy = 0, .attr = entry.attr};
    const fuse_open_out opened{};
    switch (header_.opcode) {
      case FUSE_INIT: return reply(0, {&greeting, sizeof greeting});
      case FUSE_LOOKUP: return reply(0, {&entry, sizeof entry});
      case FUSE_GETATTR: return reply(0, {&status, sizeof status});
      case FUSE_OPEN: return reply(ask(), {&opened, sizeof opened});
      case FUSE_READ: return reply(ask(), "data");
      case FUSE_FLUSH: return reply(ask(), {});
      case FUSE_FORGET:
      case FUSE_BATCH_FORGET: return;
      default: return reply(ENOSYS, {});
    }
  }

  [[nodiscard]] int ask() const {
    char byte = '?';
    pollfd answered{.fd = socket_, .events = POLLIN, .revents = 0};
    const bool heard = ::write(socket_, &byte, 1) == 1 && ::poll(&answered, 1, 10'000) == 1 &&
                       ::read(socket_, &byte, 1) == 1;
    if (!heard) std::puts("the loop did not answer");
    std::fflush(stdout);
    return heard ? 0 : EIO;
  }

  void reply(int error, rondo::const_bytes body) const {
    if (error != 0) body = {};
    fuse_out_header header{static_cast<unsigned>(sizeof header + body.size()), -error,
                           header_.unique};
    const std::array<iovec, 2> parts{
        {{&header, sizeof header}, {const_cast<char*>(body.data()), body.size()}}};
    [[maybe_unused]] const ssize_t written = ::writev(device_, parts.data(), parts.size());
  }

  int device_;
  int socket_;
  fuse_in_header header_{};
};

}  // namespace test
