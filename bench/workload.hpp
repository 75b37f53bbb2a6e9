#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <initializer_list>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

// The sizes and the stopwatch that rondo and its peers share.

namespace bench {

inline constexpr long awaits = 10'000'000;
inline constexpr long spawns = 2'000'000;
inline constexpr long yielders = 1000;
inline constexpr long yields_each = 3000;
inline constexpr long messages = 3'000'000;
inline constexpr std::size_t channel_capacity = 64;
inline constexpr long refreshes = 2'000'000;
inline constexpr long pool_jobs = 320'000;
inline constexpr long jobs_in_flight = 64;
inline constexpr long file_reads = 160'000;
inline constexpr long reads_in_flight = 32;
inline constexpr std::size_t block_size = 4096;
inline constexpr std::size_t file_blocks = 256;
inline constexpr long thread_messages = 1'000'000;
inline constexpr long stats = 20'000;
inline constexpr long whole_files = 5'000;
inline constexpr std::size_t small_file_size = 2000;
inline constexpr long small_writes = 200'000;
inline constexpr std::string_view small_write = "sixteen bytes..\n";
inline constexpr long datagrams = 100'000;
inline constexpr std::size_t datagram_size = 64;
inline constexpr long lines = 2'000'000;
inline constexpr std::size_t line_size = 39;
inline constexpr long requests = 32'000;
inline constexpr long requests_in_flight = 32;
inline constexpr long cancellations = 20'000;

/// The same scattered numbers for everyone.
inline std::size_t scatter(long index, std::size_t limit) noexcept {
  return ((static_cast<std::uint64_t>(index) * 0x9e3779b97f4a7c15) >> 32) % limit;
}

inline std::uint64_t sleep_ms(long index) noexcept { return 1 + scatter(index, 100); }

/// The CPU time of all threads, the kernel's workers among them.
inline double cpu_seconds(clockid_t clock = CLOCK_PROCESS_CPUTIME_ID) noexcept {
  timespec now{};
  ::clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

inline double started_at = 0;

/// Leaves a workload's set-up out of its time.
inline void restart_clock() noexcept { started_at = cpu_seconds(); }

/// A workload that did not do all its operations must not report a time.
inline void report(long done, long expected) {
  const double spent = cpu_seconds() - started_at;
  if (done != expected) {
    std::fprintf(stderr, "did %ld operations of %ld\n", done, expected);
    std::exit(EXIT_FAILURE);
  }
  std::printf("%.2f ns per operation\n", spent * 1e9 / static_cast<double>(done));
}

/// An unnamed file in the working folder's file system, all of it in the page cache.
inline int cached_file() {
  const int fd = ::open(".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  const std::string bytes(block_size * file_blocks, 'x');
  if (::write(fd, bytes.data(), bytes.size()) < 0) std::perror("temporary file");
  return fd;
}

/// Writes a file of `small_file_size` into the working folder, and gives its name.
inline const char* small_file() {
  constexpr const char* name = "small-file";
  const int fd = ::open(name, O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC, 0600);
  const std::string bytes(small_file_size, 'x');
  if (::write(fd, bytes.data(), bytes.size()) < 0) std::perror(name);
  ::close(fd);
  return name;
}

/// One end of a Unix socket, and a thread that calls `far_side` with the other and closes that.
inline std::pair<int, std::jthread> socket_to_thread(void (*far_side)(int)) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) < 0) std::abort();
  return {ends[0], std::jthread([far_side, fd = ends[1]] {
            far_side(fd);
            ::close(fd);
          })};
}

inline void discard_input(int fd) {
  std::array<char, 65536> room;
  while (::read(fd, room.data(), room.size()) > 0) {
  }
}

inline void write_lines(int fd) {
  std::string block;
  for (int count = 0; count < 1000; ++count) block += std::string(line_size, 'x') + '\n';
  for (long left = lines / 1000; left > 0; --left)
    if (::write(fd, block.data(), block.size()) < 0) std::abort();
}

struct workload {
  std::string_view name;
  void (*run)();
};

/// Runs the workload that the first argument names.
inline int main(int argc, char** argv, std::initializer_list<workload> workloads) {
  for (const workload& each : workloads) {
    if (argc != 2 || each.name != argv[1]) continue;
    restart_clock();
    each.run();
    return EXIT_SUCCESS;
  }
  std::fprintf(stderr, "usage: %s WORKLOAD\n", argv[0]);
  return EXIT_FAILURE;
}

}  // namespace bench
