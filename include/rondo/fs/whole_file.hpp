#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/base/bytes.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/fs/links.hpp>
#include <rondo/fs/open.hpp>
#include <rondo/fs/path.hpp>
#include <rondo/sync/shield.hpp>
#include <string>

namespace rondo::fs {

inline constexpr std::size_t default_read_limit = std::size_t{1} << 31;

/// Gives a file's bytes, up to its end whatever size it claims. More than `limit` of them is
/// `errc::limit_exceeded`.
inline task<std::string> read_file(path name, std::size_t limit = default_read_limit) {
  // Each step zeroes its part of the string on the loop's thread, so steps are kept short.
  constexpr std::size_t least_step = 4096;
  constexpr std::size_t most_step = std::size_t{4} << 20;
  file source = co_await open(name);
  const std::uint64_t hint = detail::cached_status(source.native_handle()).stx_size;
  std::string bytes;
  std::size_t size = 0;
  if (hint <= limit) bytes.reserve(hint + least_step);
  while (std::max<std::uint64_t>(hint, size) <= limit) {
    if (size == bytes.size())
      bytes.resize(size + std::clamp(bytes.capacity() - size, least_step, most_step));
    const std::size_t count = co_await source.read({&bytes[size], bytes.size() - size});
    if (count == 0) {
      bytes.resize(size);
      if (!state_of(source).is_local()) co_await shield(source.close());
      co_return bytes;
    }
    size += count;
  }
  throw error(errc::limit_exceeded,
              "read " + name.native() + ", which has over " + std::to_string(limit) + " bytes");
}

/// Creates or empties a file and writes `bytes`, which must outlive the await. Once the file has
/// been emptied, a cancellation waits for the write. A path such as `/dev/stdout` adds to that
/// stream.
inline task<> write_file(path name, const_bytes bytes) {
  open_options how{.write = true, .create = true, .truncate = true, .flags = O_NOFOLLOW};
  result<file> opened = co_await as_result(open(name, how));
  if (opened.error() == std::errc::too_many_symbolic_link_levels) {
    const auto named = co_await detail::find_named_descriptor("open " + name.native(), name);
    if (stdio_stream* const standard = named ? named->standard_stream() : nullptr)
      co_return co_await standard->write(bytes);
    const bool appends = named && named->appends;
    how = {.write = true, .append = appends, .create = true, .truncate = !appends};
    opened = co_await open(name, how);
  }
  if (!opened) throw error(opened.error(), "open " + name.native());
  // The reader of a FIFO may never come back for more.
  if (state_of(*opened).pollable)
    co_await opened->write(bytes);
  else
    co_await shield(opened->write(bytes));
  co_await shield(opened->close());
}

}  // namespace rondo::fs
