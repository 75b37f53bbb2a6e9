#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <concepts>
#include <cstdlib>
#include <rondo/base/entropy.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/fs/operations.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo {
namespace detail {

/// Blocks. Calls `create` with `prefix` and a random ending until the name is new, and gives it.
inline std::string create_uniquely(const job_step& step, const std::string& prefix,
                                   std::invocable<const char*> auto create) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz234567";
  while (true) {
    std::array<unsigned char, 10> random{};
    fill_random(random);
    std::string name = prefix;
    for (const unsigned char each : random) name += letters[each % letters.size()];
    if (thread_simulator != nullptr) thread_simulator->on_create(name);
    if (create(name.c_str()) >= 0) return name;
    if (errno != EEXIST) step.fail(errno);
  }
}

/// Blocks. Unlike `mkstemp`, it lets the umask decide about `mode`.
inline std::pair<unique_fd, std::string> create_unique_file(const job_step& step,
                                                            const std::string& prefix,
                                                            unsigned mode) {
  unique_fd made;
  std::string name = create_uniquely(step, prefix, [&made, mode](const char* text) {
    made = own_new_fd(::open(text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    return made.get();
  });
  return {std::move(made), std::move(name)};
}

/// Like `path_job`, for the start of a name: only its folder has to exist.
template <result_value T, std::invocable<const job_step&, const std::string&> F>
file_job<T> prefix_job(const char* verb, const fs::path& prefix, F function) {
  return {verb + (' ' + prefix.native()), [function, text = prefix.native()](const job_step& step) {
            std::string whole = system_path(text + 'x', last_link::keep);
            whole.pop_back();
            return function(step, whole);
          }};
}

inline fs::path default_temp_prefix() {
  const char* const folder = is_simulated() ? nullptr : ::secure_getenv("TMPDIR");
  return fs::path(folder != nullptr && *folder != '\0' ? folder : "/tmp") / "rondo-";
}

}  // namespace detail

namespace fs {

struct temp_file {
  fs::file file;
  fs::path path;
};

/// Makes and opens a file that only its owner may use, named `prefix` and ten random characters.
/// The default is in `$TMPDIR` or `/tmp`. Removing it is up to the caller.
inline task<temp_file> make_temp_file(path prefix = detail::default_temp_prefix()) {
  auto creation = detail::prefix_job<std::pair<unique_fd, std::string>>(
      "make a temporary file", prefix, [](const detail::job_step& step, const std::string& text) {
        auto [made, name] = detail::create_unique_file(step, text, S_IRUSR | S_IWUSR);
        return std::pair(std::move(made), detail::program_path(name));
      });
  std::pair<unique_fd, std::string> made = co_await creation;
  temp_file opened{file::adopt(std::move(made.first), made.second), made.second};
  co_return opened;
}

/// The same for a folder, giving its path.
inline detail::file_job<path> make_temp_directory(
    const path& prefix = detail::default_temp_prefix()) {
  return detail::prefix_job<path>(
      "make a temporary folder", prefix, [](const detail::job_step& step, const std::string& text) {
        const auto create = [](const char* name) { return ::mkdir(name, S_IRWXU); };
        return detail::program_path(detail::create_uniquely(step, text, create));
      });
}

}  // namespace fs
}  // namespace rondo
