#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <limits>
#include <optional>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/open.hpp>
#include <rondo/fs/replace.hpp>
#include <rondo/io/copy.hpp>
#include <rondo/sync/shield.hpp>
#include <string>
#include <vector>

namespace rondo {
namespace fs {

struct copy_options {
  /// Fails if the destination exists.
  bool exclusive = false;
};
static_assert(detail::option_struct<copy_options>);

}  // namespace fs

namespace detail {

/// Copies a regular file's data, and skips its holes. It blocks.
class sparse_copy {
 public:
  sparse_copy(const job_step& step, int from, const staged_file& to) noexcept
      : step_(step), from_(from), to_(to) {}

  void run(off_t size) {
    // Files under /proc claim to be empty, and those under /sys to be longer than they are.
    if (size == 0) copy_up_to(std::numeric_limits<off_t>::max());
    while (at_ < size) {
      const off_t data = ::lseek(from_, at_, SEEK_DATA);
      if (data < 0 && errno == ENXIO) break;
      at_ = std::max(at_, data);
      const off_t hole = ::lseek(from_, at_, SEEK_HOLE);
      if (!copy_up_to(hole > at_ ? hole : size)) return;
    }
    step_.check(sys::ftruncate(to_.fd(), std::max(at_, size)));
  }

 private:
  static constexpr std::size_t buffer_size = std::size_t{256} << 10;

  // False if the file ends first.
  bool copy_up_to(off_t end) {
    constexpr off_t most = off_t{8} << 20;
    while (at_ < end) {
      step_.stop_if_cancelled();
      const ssize_t count = copy_some(static_cast<std::size_t>(std::min(end - at_, most)));
      if (count == 0) return false;
      at_ += count;
    }
    return true;
  }

  ssize_t copy_some(std::size_t size) {
    if (buffer_.empty() && thread_simulator != nullptr) buffer_.resize(buffer_size);
    if (buffer_.empty()) {
      off_t in = at_;
      off_t out = at_;
      const ssize_t count = ::copy_file_range(from_, &in, to_.fd(), &out, size, 0);
      if (count > 0) return count;
      // The kernel refuses many pairs of file systems. A real fault will show again below.
      buffer_.resize(buffer_size);
    }
    const ssize_t count =
        step_.check(::pread(from_, buffer_.data(), std::min(size, buffer_.size()), at_));
    to_.write_at({buffer_.data(), static_cast<std::size_t>(count)}, at_);
    return count;
  }

  const job_step& step_;
  int from_;
  const staged_file& to_;
  off_t at_ = 0;
  std::vector<char> buffer_;
};

inline file_job<> copy_regular_file(const std::string& what, int from,
                                    const fs::file_status& status, const fs::path& to,
                                    fs::copy_options options) {
  return {what, [=](const job_step& step) {
            staged_file staged(step, system_path(to.native()), status.mode & ACCESSPERMS);
            sparse_copy(step, from, staged).run(static_cast<off_t>(status.size));
            staged.inherit_permissions();
            staged.commit(options.exclusive ? RENAME_NOREPLACE : 0);
          }};
}

/// Whether a file that exists cannot be replaced, yet might be written: it is a mount point, or its
/// folder is not the caller's to change.
inline bool forbids_replacing(std::error_code code) noexcept {
  return code == std::errc::device_or_resource_busy || code == std::errc::read_only_file_system ||
         code == std::errc::permission_denied || code == std::errc::operation_not_permitted;
}

inline task<> copy_open_file(fs::file& source, std::string what, fs::path to,
                             fs::copy_options options) {
  const fs::file_status status = co_await source.stat();
  const result<fs::file_status> old = co_await as_result(fs::stat(to));
  if (!old && old.error() != std::errc::no_such_file_or_directory) throw error(old.error(), what);
  if (status.is_directory() || (old && old->is_directory())) throw_errno(EISDIR, what);
  if (old && options.exclusive) throw_errno(EEXIST, what);
  if (old && old->is_same_file(status)) throw_errno(EINVAL, what + ", the same file");

  std::optional<named_descriptor> named;
  if (old) named = co_await find_named_descriptor(what, to);
  if (stdio_stream* const standard = named ? named->standard_stream() : nullptr) {
    co_await rondo::copy(source, *standard);
    co_return;
  }
  if (status.is_regular_file() && (!old || old->is_regular_file()) && !named) {
    try {
      co_return co_await copy_regular_file(what, source.native_handle(), status, to, options);
    } catch (const error& failure) {
      if (!old || !forbids_replacing(failure.code())) throw;
    }
    co_await source.seek(0);
  }
  const bool appends = named && named->appends;
  auto opening = as_result(fs::open(to, {.write = true,
                                         .append = appends,
                                         .create = true,
                                         .exclusive = options.exclusive,
                                         .truncate = !appends}));
  result<fs::file> sink = co_await opening;
  if (!sink) throw error(sink.error(), what);
  // A regular file that has been emptied must not be left half-written by a cancellation.
  if (status.is_regular_file() && old && old->is_regular_file())
    co_await shield(rondo::copy(source, *sink));
  else
    co_await rondo::copy(source, *sink);
  co_await shield(sink->close());
}

}  // namespace detail

namespace fs {

/// Copies a file in constant memory, keeping its holes. The copy appears whole or not at all,
/// wherever the destination can be replaced. A new one gets the source's mode, less the umask.
inline task<> copy_file(path from, path to, copy_options options = {}) {
  file source = co_await open(from);
  co_await detail::copy_open_file(source, "copy " + from.native() + " to " + to.native(), to,
                                  options);
  if (!state_of(source).is_local()) co_await shield(source.close());
}

}  // namespace fs
}  // namespace rondo
