#pragma once

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <rondo/backend/file_request.hpp>
#include <rondo/sim/disk.hpp>
#include <span>
#include <string>
#include <utility>

// How each file request is made on a simulated disk.

namespace rondo::detail {

inline int write_on(disk& files, const file_request& call) {
  std::string bytes;
  if (call.code == opcode::write) bytes.assign(static_cast<const char*>(call.data), call.size);
  if (call.code == opcode::writev)
    for (const iovec& each : std::span(static_cast<const iovec*>(call.data), call.size))
      bytes.append(static_cast<const char*>(each.iov_base), each.iov_len);
  const int flags = ::fcntl(call.fd, F_GETFL);
  const bool moves = call.offset == file_request::current_position;
  const off_t position =
      moves ? ::lseek(call.fd, 0, (flags & O_APPEND) != 0 ? SEEK_END : SEEK_CUR) : 0;
  const int count = result_of(
      files.pwrite(call.fd, bytes, moves ? static_cast<std::uint64_t>(position) : call.offset));
  if (moves && count > 0) ::lseek(call.fd, count, SEEK_CUR);
  if ((flags & O_DSYNC) != 0) files.fsync(call.fd);
  return count;
}

inline last_link last_link_of(const file_request& call) noexcept {
  const bool must_be_new = (call.flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
  const bool follows =
      (call.code == opcode::open && (call.flags & O_NOFOLLOW) == 0 && !must_be_new) ||
      (call.code == opcode::statx && (call.flags & AT_SYMLINK_NOFOLLOW) == 0);
  return follows ? last_link::follow : last_link::keep;
}

inline void execute_on_paths(disk& files, file_request& call) {
  // A symbolic link's target is only text.
  const std::string first =
      call.code == opcode::symlink ? call.path : files.real_path(call.path, last_link_of(call));
  const std::string second =
      *call.new_path != '\0' ? files.real_path(call.new_path, last_link::keep) : "";
  const char* const path = std::exchange(call.path, first.c_str());
  const char* const new_path = std::exchange(call.new_path, second.c_str());
  call.execute();
  call.path = path;
  call.new_path = new_path;
  if (call.code == opcode::open && (call.flags & O_TRUNC) != 0 && call.result >= 0)
    files.touch(call.result);
}

/// Sets the request's `result`.
inline void execute_on(disk& files, file_request& call) {
  const bool writes = call.code == opcode::write || call.code == opcode::writev;
  try {
    if (writes && files.holds(call.fd))
      call.result = write_on(files, call);
    else if (call.code == opcode::fsync || call.code == opcode::fdatasync)
      call.result = result_of(files.fsync(call.fd));
    else if (call.new_path != nullptr)
      execute_on_paths(files, call);
    else
      call.execute();
  } catch (const std::system_error& failure) {
    call.result = -failure.code().value();
  }
  files.end_call();
  if (call.code == opcode::statx && call.result == 0)
    files.disguise(*static_cast<struct statx*>(call.data));
}

}  // namespace rondo::detail
