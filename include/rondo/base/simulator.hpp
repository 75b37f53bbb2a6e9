#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <cstdint>
#include <ctime>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <string>
#include <utility>

// Where <rondo/sim.hpp> takes over from the system. Outside a world, each use costs one test.

namespace rondo::detail {

class simulated_socket;
class work;

/// Whether a call follows a symbolic link that is a path's last name.
enum class last_link : bool { follow, keep };

/// Stands in for the system, for the host that is running. Calls that are named after a system call
/// give what that would, with `errno`.
class simulator {
 public:
  // Descriptors and the network.

  virtual int socket(int family, int type) noexcept = 0;
  /// Null for a descriptor that is not a simulated socket.
  [[nodiscard]] virtual simulated_socket* find_socket(int fd) noexcept = 0;
  virtual void on_duplicate(int fd, int copy) = 0;
  virtual void on_close(int fd) noexcept = 0;
  /// These give an empty string for a name or an address that no host has.
  [[nodiscard]] virtual std::string address_of(const std::string& name) = 0;
  [[nodiscard]] virtual std::string name_of(const std::string& address) = 0;

  // Worker threads.

  virtual void submit(work& job, const std::string& pool, bool keeps_order) = 0;
  virtual bool withdraw(work& job) noexcept = 0;

  // The disk, which is a real folder.

  /// Where the host's path lies in that folder. The call under way may change what is there.
  [[nodiscard]] virtual std::string real_path(const std::string& name, last_link links) = 0;
  [[nodiscard]] virtual std::string host_path(const std::string& real) = 0;
  /// For a real path that the call under way has made up itself.
  virtual void on_create(const std::string& real) = 0;
  virtual ssize_t pwrite(int fd, const void* bytes, std::size_t size, off_t offset) = 0;
  virtual int ftruncate(int fd, off_t size) = 0;
  virtual int fsync(int fd) = 0;
  /// Replaces what would differ from one run to the next.
  virtual void disguise(struct statx& status) noexcept = 0;
  /// The disk's size and its free bytes.
  [[nodiscard]] virtual std::pair<std::uint64_t, std::uint64_t> space() = 0;

  // What is different in each real run.

  [[nodiscard]] virtual std::time_t unix_time() noexcept = 0;
  virtual void fill_random(mutable_bytes into) noexcept = 0;

 protected:
  ~simulator() = default;
};

/// Null unless this thread is running a world.
[[gnu::visibility("default")]] inline constinit thread_local simulator* thread_simulator = nullptr;

[[noreturn, gnu::cold]] inline void throw_not_simulated(const char* what) {
  throw_errno(EOPNOTSUPP, std::string(what) + " is not simulated");
}

/// For what would reach past a world.
inline void require_real(const char* what) {
  if (thread_simulator != nullptr) throw_not_simulated(what);
}

}  // namespace rondo::detail
