#pragma once

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <rondo/base/buffer.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/fs/file_job.hpp>
#include <rondo/io/raw_io.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/io/write_operations.hpp>
#include <string>

namespace rondo {

/// As the count of `send_file`: all that there is.
inline constexpr std::uint64_t to_end_of_file = std::numeric_limits<std::uint64_t>::max();

namespace detail {

/// What is left to send of a file.
struct file_range {
  void advance(std::size_t count) noexcept {
    offset += count;
    left -= count;
    sent += count;
  }

  ref_ptr<file_state> file;
  std::uint64_t offset;
  std::uint64_t left;
  std::uint64_t sent = 0;
};

/// Gives how much of `count` went: less if the file ends, or cannot be sent this way.
class [[nodiscard]] sendfile_operation final : public whole_write {
 public:
  sendfile_operation(io_state& to, int from, std::uint64_t offset, std::size_t count) noexcept
      : whole_write(to, opcode::attempt), from_(from), offset_(offset), count_(count) {}

  [[nodiscard]] std::size_t value() const noexcept { return sent_; }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "send a file to"; }
  bool prepare_rest() noexcept override { return true; }

  bool consume(std::size_t count) noexcept override {
    sent_ += count;
    return count == 0 || sent_ == count_;
  }

  int attempt() noexcept override {
    auto at = static_cast<off_t>(offset_ + sent_);
    const int sent =
        without_signal(SIGPIPE, [&] { return ::sendfile(fd(), from_, &at, count_ - sent_); });
    return sent == -EINVAL || sent == -ENOSYS ? 0 : sent;
  }

  int from_;
  std::uint64_t offset_;
  std::size_t count_;
  std::size_t sent_ = 0;
};

inline bool is_cached(int fd, std::uint64_t offset) noexcept {
  char byte = 0;
  const iovec into{.iov_base = &byte, .iov_len = 1};
  return ::preadv2(fd, &into, 1, static_cast<off_t>(offset), RWF_NOWAIT) == 1;
}

/// Brings part of a file into the page cache, copying nothing. Faults are left for the real read.
inline file_job<> load_into_cache(file_state& file, std::uint64_t offset, std::size_t count) {
  return {"read", file, [offset, count](const job_step& step) {
            const unique_fd nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
            auto at = static_cast<off_t>(offset);
            ::sendfile(nowhere.get(), step.fd, &at, count);
          }};
}

// `sendfile` waits for the disk even on a non-blocking socket, so a piece that does not seem to be
// cached is first read by a worker.
inline task<> send_without_copying(io_state& to, file_range& range) {
  constexpr std::uint64_t most = std::uint64_t{1} << 20;
  const std::uint64_t size = cached_status(range.file->native_handle()).stx_size;
  for (bool more = true; more && range.left > 0 && range.offset < size;) {
    const file_pin pin(*range.file, "send " + range.file->name);
    const std::size_t count = std::min({range.left, size - range.offset, most});
    if (!is_cached(pin.fd(), range.offset) || !is_cached(pin.fd(), range.offset + count - 1))
      co_await load_into_cache(*range.file, range.offset, count);
    const std::size_t sent = co_await sendfile_operation(to, pin.fd(), range.offset, count);
    range.advance(sent);
    more = sent == count;
  }
}

struct descriptor_sink {
  write_operation write(const_bytes bytes) const { return {*state, bytes}; }
  shutdown_operation shutdown() const { return shutdown_operation(*state); }

  io_state* state;
};

// g++ 12 warns about a coroutine frame that names a user's local type, if a virtual call made it.
#ifndef __clang__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif
template <writable_stream Sink>
task<> send_by_copying(Sink& to, file_range& range) {
  constexpr std::uint64_t most = std::uint64_t{64} << 10;
  buffer piece;
  while (range.left > 0) {
    const std::size_t wanted = std::min(range.left, most);
    const mutable_bytes room(piece.prepare(wanted).data(), wanted);
    const std::size_t count = co_await file_read(*range.file, room, range.offset);
    if (count == 0) break;
    co_await to.write(const_bytes(room.data(), count));
    range.advance(count);
  }
}

inline void require_all_sent(const file_range& range, std::uint64_t count) {
  if (count != to_end_of_file && range.left > 0)
    throw error(errc::unexpected_end, "send " + std::to_string(count) + " bytes of " +
                                          range.file->name + ", after " +
                                          std::to_string(range.sent));
}

inline task<std::uint64_t> send_to_descriptor(ref_ptr<io_state> to, ref_ptr<file_state> from,
                                              std::uint64_t offset, std::uint64_t count) {
  file_range range{from, offset, count};
  descriptor_sink sink{to.get()};
  try {
    if (thread_simulator == nullptr) co_await send_without_copying(*to, range);
    if (range.left > 0) co_await send_by_copying(sink, range);
    require_all_sent(range, count);
  } catch (...) {
    to->torn = to->torn || range.sent > 0;
    throw;
  }
  co_return range.sent;
}

template <writable_stream Sink>
task<std::uint64_t> send_to_stream(Sink& to, ref_ptr<file_state> from, std::uint64_t offset,
                                   std::uint64_t count) {
  file_range range{from, offset, count};
  co_await send_by_copying(to, range);
  require_all_sent(range, count);
  co_return range.sent;
}
#ifndef __clang__
#pragma GCC diagnostic pop
#endif

}  // namespace detail

/// Writes `count` bytes of a file from `offset`, and gives the count; the file's position does not
/// move. A file that ends first is `errc::unexpected_end`. Sockets and pipes get the bytes without
/// a copy, and take no more writes if it stops part-way. Start no other write until it has ended.
template <writable_stream Sink>
task<std::uint64_t> send_file(Sink& to, fs::file& from, std::uint64_t offset = 0,
                              std::uint64_t count = to_end_of_file) {
  const detail::ref_ptr<detail::file_state> file(
      &detail::seekable(state_of(from), offset, "send "));
  if constexpr (requires { static_cast<detail::io_state&>(state_of(to)); })
    return detail::send_to_descriptor(detail::ref_ptr<detail::io_state>(&state_of(to)), file,
                                      offset, count);
  else
    return detail::send_to_stream(to, file, offset, count);
}

}  // namespace rondo
