#pragma once

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <rondo/base/error.hpp>
#include <rondo/base/simulator.hpp>
#include <string>

namespace rondo {
namespace fs {

using path = std::filesystem::path;
using perms = std::filesystem::perms;

}  // namespace fs

namespace detail {

/// For a system call. The kernel would stop at a NUL, and so act on another file.
inline const char* c_path(const std::string& name) {
  if (name.find('\0') != std::string::npos)
    throw_errno(EINVAL, "a path has a NUL after \"" + name.substr(0, name.find('\0')) + '"');
  return name.c_str();
}

/// For a job on a worker: the same, or in a simulation its place on the host's disk.
inline std::string system_path(const std::string& name, last_link links = last_link::follow) {
  const char* const text = c_path(name);
  return thread_simulator != nullptr ? thread_simulator->real_path(name, links) : text;
}

/// The reverse, for a path that the system has given.
inline std::string program_path(const std::string& name) {
  return thread_simulator != nullptr ? thread_simulator->host_path(name) : name;
}

/// The calls of jobs that change a file, which a simulated disk has to see.
namespace sys {

inline ssize_t pwrite(int fd, const void* bytes, std::size_t size, off_t offset) {
  return thread_simulator != nullptr ? thread_simulator->pwrite(fd, bytes, size, offset)
                                     : ::pwrite(fd, bytes, size, offset);
}
inline int ftruncate(int fd, off_t size) {
  return thread_simulator != nullptr ? thread_simulator->ftruncate(fd, size)
                                     : ::ftruncate(fd, size);
}
inline int fsync(int fd) {
  return thread_simulator != nullptr ? thread_simulator->fsync(fd) : ::fsync(fd);
}

}  // namespace sys

}  // namespace detail
}  // namespace rondo
