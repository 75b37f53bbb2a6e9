#pragma once

#include <cerrno>
#include <filesystem>
#include <rondo/base/error.hpp>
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

}  // namespace detail
}  // namespace rondo
