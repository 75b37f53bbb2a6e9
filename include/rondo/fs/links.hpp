#pragma once

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <rondo/fs/file_job.hpp>
#include <rondo/fs/path.hpp>
#include <rondo/io/stdio.hpp>
#include <string>
#include <system_error>
#include <utility>

// Where a write to a path would land.
namespace rondo::detail {

/// Blocks. Whether `name` is a link such as `/proc/self/fd/1`, which stands for an open file and
/// not for the path that it reads as.
inline bool is_descriptor_link(const fs::path& name) {
  struct statfs folder{};
  std::error_code missing;
  return std::filesystem::is_symlink(name, missing) &&
         ::statfs((name.parent_path() / ".").c_str(), &folder) == 0 &&
         folder.f_type == PROC_SUPER_MAGIC;
}

/// Blocks. The end of the links from `name`, even if nothing is there yet, or else the first
/// descriptor link on the way.
inline fs::path follow_links(const job_step& step, fs::path name) {
  constexpr int most_links = 40;
  for (int count = 0; count < most_links; ++count) {
    std::error_code not_a_link;
    const fs::path next = std::filesystem::read_symlink(name, not_a_link);
    if (not_a_link || is_descriptor_link(name)) return name;
    name = name.parent_path() / next;
  }
  step.fail(ELOOP);
}

/// An open file that a path such as `/dev/stdout` leads to.
struct named_descriptor {
  /// Null unless it is stdout or stderr. Opening those again would give a position of its own, and
  /// the program's later output would overwrite what was written there.
  [[nodiscard]] stdio_stream* standard_stream() const {
    if (number == STDOUT_FILENO) return &standard_output();
    return number == STDERR_FILENO ? &standard_error() : nullptr;
  }

  /// -1 if it is another process's.
  int number = -1;
  /// The destination may be a log, which must not be truncated.
  bool appends = true;
};

inline file_job<std::optional<named_descriptor>> find_named_descriptor(std::string what,
                                                                       fs::path name) {
  return {std::move(what), [name](const job_step& step) -> std::optional<named_descriptor> {
            const fs::path end = follow_links(step, system_path(name.native()));
            if (!is_descriptor_link(end)) return std::nullopt;
            std::error_code unknown;
            if (!std::filesystem::equivalent(end.parent_path() / ".", "/proc/self/fd", unknown))
              return named_descriptor{};
            const int number = std::atoi(end.filename().c_str());
            return named_descriptor{number, (::fcntl(number, F_GETFL) & O_APPEND) != 0};
          }};
}

}  // namespace rondo::detail
