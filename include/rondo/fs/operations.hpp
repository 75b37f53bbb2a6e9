#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <rondo/base/unique_fd.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/either.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/file_job.hpp>
#include <rondo/fs/path.hpp>
#include <rondo/fs/path_call.hpp>
#include <rondo/fs/status.hpp>
#include <string>
#include <system_error>

// Operations on paths. One that is cancelled either finishes or has no effect.

namespace rondo {
namespace detail {

/// Calls `function(step, name)` on the file threads, with the name as a C string.
template <result_value T = void, std::invocable<const job_step&, const char*> F>
file_job<T> path_job(const char* verb, const fs::path& name, F function,
                     last_link links = last_link::follow) {
  return {verb + (' ' + name.native()),
          [function, links, text = name.native()](const job_step& step) {
            return function(step, system_path(text, links).c_str());
          }};
}

/// The same for a `std::filesystem` function that follows no link, in its form that takes an error
/// code.
template <result_value T>
file_job<T> filesystem_job(const char* verb, const fs::path& name,
                           T (*function)(const std::filesystem::path&, std::error_code&)) {
  const auto call = [function](const job_step& step, const char* text) {
    std::error_code code;
    T value = function(text, code);
    step.check(code);
    return value;
  };
  return path_job<T>(verb, name, call, last_link::keep);
}

/// Blocks. Gives 0 or an `errno`.
inline int make_directories(const fs::path& name, unsigned mode) {
  if (::mkdir(name.c_str(), mode) == 0) return 0;
  if (errno == ENOENT && name.has_parent_path() && name.has_relative_path()) {
    // The owner must be able to make the next level. After a final slash there is none.
    const unsigned parents_mode = name.has_filename() ? mode | S_IWUSR | S_IXUSR : mode;
    if (const int number = make_directories(name.parent_path(), parents_mode)) return number;
    if (::mkdir(name.c_str(), mode) == 0) return 0;
  }
  const int number = errno;
  std::error_code ignored;
  return std::filesystem::is_directory(name, ignored) ? 0 : number;
}

}  // namespace detail

namespace fs {

using space_info = std::filesystem::space_info;

/// Replaces `to` in one step, if it exists.
inline detail::path_call rename(const path& from, const path& to) {
  return {detail::opcode::rename, "rename", from, to};
}

/// Makes `name` a hard link to `target`.
inline detail::path_call link(const path& target, const path& name) {
  return {detail::opcode::link, "link", target, name};
}

/// Makes `name` a symbolic link that reads `target`.
inline detail::path_call symlink(const path& target, const path& name) {
  return {detail::opcode::symlink, "symlink", target, name};
}

/// Removes a file, a link or an empty folder, which must exist.
inline task<> remove(path name) {
  using detail::opcode;
  const result<> removed = co_await as_result(detail::path_call(opcode::unlink, "remove", name));
  if (removed.error() == std::errc::is_a_directory)
    co_await detail::path_call(opcode::unlink, "remove", name, AT_REMOVEDIR);
  else if (!removed)
    throw error(removed.error(), "remove " + name.native());
}

/// Removes `name`, if it exists, with all that it holds, following no link. Gives the count.
inline detail::file_job<std::uintmax_t> remove_all(const path& name) {
  return detail::filesystem_job<std::uintmax_t>("remove", name, &std::filesystem::remove_all);
}

struct mkdir_options {
  /// Also makes the folders above it, and is content if it exists.
  bool parents = false;
  /// Less the umask.
  unsigned mode = 0777;
};
static_assert(detail::option_struct<mkdir_options>);

inline detail::either<detail::path_call, detail::file_job<>> mkdir(const path& name,
                                                                   mkdir_options options = {}) {
  if (!options.parents)
    return detail::path_call(detail::opcode::mkdir, "mkdir", name, 0, options.mode);
  return detail::path_job("mkdir", name, [options](const detail::job_step& step, const char* text) {
    if (const int number = detail::make_directories(text, options.mode)) step.fail(number);
  });
}

/// Gives the text of a symbolic link.
inline detail::file_job<path> readlink(const path& name) {
  return detail::filesystem_job<path>("readlink", name, &std::filesystem::read_symlink);
}

/// Gives the absolute path, without links or dots, of a file that exists.
inline detail::file_job<path> realpath(const path& name) {
  return detail::path_job<path>("realpath", name,
                                [](const detail::job_step& step, const char* text) {
                                  std::error_code code;
                                  const path found = std::filesystem::canonical(text, code);
                                  step.check(code);
                                  return detail::program_path(found.native());
                                });
}

/// Gives the size and the free bytes of the file system that holds `name`.
inline detail::file_job<space_info> space(const path& name) {
  return detail::path_job<space_info>(
      "statfs", name, [](const detail::job_step& step, const char* text) {
        std::error_code code;
        const space_info real = std::filesystem::space(text, code);
        step.check(code);
        if (detail::thread_simulator == nullptr) return real;
        const auto [capacity, available] = detail::thread_simulator->space();
        return space_info{capacity, available, available};
      });
}

/// Fails unless the process may use the file in all the ways of `R_OK | W_OK | X_OK` asked for.
inline detail::file_job<> access(const path& name, int ways) {
  return detail::path_job("access", name, [ways](const detail::job_step& step, const char* text) {
    step.check(::faccessat(AT_FDCWD, text, ways, AT_EACCESS));
  });
}

inline detail::file_job<> chmod(const path& name, unsigned mode) {
  return detail::path_job("chmod", name, [mode](const detail::job_step& step, const char* text) {
    step.check(::chmod(text, mode));
  });
}

inline detail::file_job<> chown(const path& name, uid_t user, gid_t group) {
  return detail::path_job("chown", name, [=](const detail::job_step& step, const char* text) {
    step.check(::chown(text, user, group));
  });
}

inline detail::file_job<> utime(const path& name, file_time accessed, file_time modified) {
  return detail::path_job("utime", name, [=](const detail::job_step& step, const char* text) {
    step.check(::utimensat(AT_FDCWD, text, detail::to_timespecs(accessed, modified).data(), 0));
  });
}

inline detail::file_job<> truncate(const path& name, std::uint64_t size) {
  return detail::path_job("truncate", name, [size](const detail::job_step& step, const char* text) {
    const auto length = static_cast<off_t>(size);
    if (detail::thread_simulator == nullptr) return void(step.check(::truncate(text, length)));
    const unique_fd opened(step.check(::open(text, O_WRONLY | O_CLOEXEC)));
    step.check(detail::sys::ftruncate(opened.get(), length));
  });
}

}  // namespace fs
}  // namespace rondo
