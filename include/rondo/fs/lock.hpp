#pragma once

#include <sys/file.h>

#include <cerrno>
#include <cstdint>
#include <rondo/core/task.hpp>
#include <rondo/fs/file_job.hpp>
#include <rondo/io/backoff.hpp>

namespace rondo {
namespace fs {

enum class lock_mode : std::uint8_t { shared = LOCK_SH, exclusive = LOCK_EX };

}  // namespace fs

namespace detail {

inline file_job<bool> try_lock_file(file_state& file, fs::lock_mode mode) {
  return {"lock", file, [mode](const job_step& step) {
            if (::flock(step.fd, static_cast<int>(mode) | LOCK_NB) == 0) return true;
            if (errno != EWOULDBLOCK) step.fail(errno);
            return false;
          }};
}

// A thread that waits in `flock` cannot be called back, so this asks again and again.
inline task<> lock_file(ref_ptr<file_state> file, fs::lock_mode mode) {
  backoff tries;
  while (!co_await try_lock_file(*file, mode)) co_await tries.pause(file->has_ref());
}

}  // namespace detail
}  // namespace rondo
