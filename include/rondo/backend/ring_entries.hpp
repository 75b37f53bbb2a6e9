#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <rondo/backend/buffer_ring.hpp>
#include <rondo/backend/file_request.hpp>
#include <rondo/backend/ring.hpp>
#include <rondo/backend/socket_request.hpp>

// How each request is spelled as a submission queue entry.

namespace rondo::detail {

inline void prepare_recv(io_uring_sqe* entry, const socket_request& call) noexcept {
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

inline void prepare(io_uring_sqe* entry, const socket_request& call) noexcept {
  const int fd = call.target->fd.get();
  switch (call.notes.polling ? opcode::attempt : call.code) {
    case opcode::accept: {
      auto* const peer = static_cast<peer_address*>(call.data);
      auto* const address = reinterpret_cast<sockaddr*>(&peer->storage);
      ::io_uring_prep_accept(entry, fd, address, &peer->size, accept_flags);
      break;
    }
    case opcode::connect:
      ::io_uring_prep_connect(entry, fd, static_cast<sockaddr*>(call.data), call.size);
      break;
    case opcode::recv:
    case opcode::recv_pooled: prepare_recv(entry, call); break;
    case opcode::send: ::io_uring_prep_send(entry, fd, call.data, call.size, MSG_NOSIGNAL); break;
    case opcode::sendmsg:
      ::io_uring_prep_sendmsg(entry, fd, static_cast<msghdr*>(call.data), MSG_NOSIGNAL);
      break;
    default:
      ::io_uring_prep_poll_add(entry, fd, call.way == direction::in ? POLLIN : POLLOUT);
      if (call.notes.polling_edges) entry->len = IORING_POLL_ADD_MULTI;
  }
}

inline void prepare(io_uring_sqe* entry, const file_request& call) noexcept {
  const int fd = call.fd;
  switch (call.code) {
    case opcode::open: ::io_uring_prep_openat(entry, fd, call.path, call.flags, call.mode); break;
    case opcode::read: ::io_uring_prep_read(entry, fd, call.data, call.size, call.offset); break;
    case opcode::write: ::io_uring_prep_write(entry, fd, call.data, call.size, call.offset); break;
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
