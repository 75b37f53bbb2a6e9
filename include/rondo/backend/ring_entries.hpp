#pragma once

#include <sys/socket.h>

#include <rondo/backend/buffer_ring.hpp>
#include <rondo/backend/file_request.hpp>
#include <rondo/backend/ring.hpp>
#include <rondo/backend/socket_request.hpp>

// How each request is spelled as a submission queue entry.

namespace rondo::detail {

/// `call` is a receive.
inline void prepare(io_uring_sqe* entry, const socket_request& call) noexcept {
  const int fd = call.target->fd.get();
  if (call.code == opcode::recv) {
    ::io_uring_prep_recv(entry, fd, call.data, call.size, 0);
  } else {
    // A length of 0 stands for the buffer's own only from Linux 6.0.
    ::io_uring_prep_recv(entry, fd, nullptr, buffer::receive_size, 0);
    entry->flags |= IOSQE_BUFFER_SELECT;
    entry->buf_group = buffer_ring::group;
  }
}

inline void prepare(io_uring_sqe* entry, const file_request& call) noexcept {
  const int fd = call.fd;
  switch (call.code) {
    case opcode::open: ::io_uring_prep_openat(entry, fd, call.path, call.flags, call.mode); break;
    case opcode::read: ::io_uring_prep_read(entry, fd, call.data, call.size, call.offset); break;
    case opcode::write: ::io_uring_prep_write(entry, fd, call.data, call.size, call.offset); break;
    case opcode::custom:
      *entry = {};
      static_cast<custom_entry*>(call.data)->prepare(entry);
      // These would reach other requests' entries or buffers, or keep the CQE from coming.
      entry->flags &=
          static_cast<std::uint8_t>(~(IOSQE_IO_LINK | IOSQE_IO_HARDLINK | IOSQE_IO_DRAIN |
                                      IOSQE_BUFFER_SELECT | IOSQE_CQE_SKIP_SUCCESS));
      break;
    case opcode::fsync: ::io_uring_prep_fsync(entry, fd, 0); break;
    case opcode::fdatasync: ::io_uring_prep_fsync(entry, fd, IORING_FSYNC_DATASYNC); break;
    case opcode::close: ::io_uring_prep_close(entry, fd); break;
    case opcode::statx:
      ::io_uring_prep_statx(entry, fd, call.path, call.flags, call.mode,
                            static_cast<struct statx*>(call.data));
      break;
    case opcode::unlink: ::io_uring_prep_unlinkat(entry, fd, call.path, call.flags); break;
    case opcode::rename:
      ::io_uring_prep_renameat(entry, fd, call.path, fd, call.new_path, 0);
      entry->rename_flags = static_cast<unsigned>(call.flags);
      break;
    case opcode::mkdir: ::io_uring_prep_mkdirat(entry, fd, call.path, call.mode); break;
    case opcode::link:
      ::io_uring_prep_linkat(entry, fd, call.path, fd, call.new_path, call.flags);
      break;
    default: ::io_uring_prep_symlinkat(entry, call.path, fd, call.new_path);
  }
}

}  // namespace rondo::detail
