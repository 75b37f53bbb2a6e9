// The linker sends the backends' system calls here, where those on stream sockets may go wrong.

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include <algorithm>
#include <map>
#include <rondo/backend/uring.hpp>
#include <tuple>

#include "faults.hpp"

#define WRAPPED(name) extern "C" decltype(name) __real_##name;

WRAPPED(recv)
WRAPPED(send)
WRAPPED(sendmsg)
WRAPPED(sendfile64)
WRAPPED(splice)
WRAPPED(accept4)
WRAPPED(epoll_ctl)
WRAPPED(epoll_wait)
WRAPPED(io_uring_queue_init_params)
extern "C" long __real_syscall(long, long, long, long, long, long, long);

namespace {

using namespace faults;

struct registration {
  int epoll;
  epoll_event event;
};

thread_local std::map<int, registration> registered;
thread_local io_uring* latest_ring = nullptr;

bool is_target(int fd) noexcept {
  int type = 0;
  socklen_t size = sizeof type;
  return active != nullptr && ::getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 &&
         type == SOCK_STREAM;
}

/// What a call was made to leave behind brings no edge by itself, as a real remainder would.
void raise_edge(int fd) noexcept {
  const int kept = errno;
  if (const auto found = registered.find(fd); found != registered.end())
    __real_epoll_ctl(found->second.epoll, EPOLL_CTL_MOD, fd, &found->second.event);
  active->edge_is_owed = true;
  errno = kept;
}

/// An `errno` for the call, or 0. A reset is a real one, which the call then meets.
int choose_error(int fd, bool accepts, bool may_pass) noexcept {
  if (may_pass && active->strikes(interrupted)) return EINTR;
  if (may_pass && active->strikes(false_alarm)) return EAGAIN;
  if (accepts && active->strikes(no_descriptor)) return EMFILE;
  if (active->strikes(no_memory)) return ENOMEM;
  if (active->strikes(no_buffer_space)) return ENOBUFS;
  const sockaddr nowhere{.sa_family = AF_UNSPEC, .sa_data = {}};
  if (!accepts && active->strikes(reset)) std::ignore = ::connect(fd, &nowhere, sizeof nowhere);
  return 0;
}

/// `call` takes how many bytes it may move.
ssize_t garble(int fd, std::size_t size, kind cut, std::invocable<std::size_t> auto call) noexcept {
  ++so_far.system_calls;
  if (!is_target(fd)) return call(size);
  // Only epoll can be made to say again that a descriptor is ready.
  const int error = choose_error(fd, size == 0, registered.contains(fd));
  const std::size_t allowed = error == 0 ? active->allow(size, cut) : 0;
  errno = error;
  const ssize_t result = error == 0 ? call(allowed) : -1;
  if (error != 0 || allowed < size) raise_edge(fd);
  return result;
}

/// Has the ring post `result` for the entry, without making its call.
void answer_instead(io_uring* ring, io_uring_sqe& entry, int result) noexcept {
  const std::uint64_t owner = entry.user_data;
  entry = {};
  ::io_uring_prep_msg_ring(&entry, ring->ring_fd, static_cast<unsigned>(result), owner, 0);
  entry.flags = IOSQE_CQE_SKIP_SUCCESS;
}

void garble(io_uring* ring, io_uring_sqe& entry) noexcept {
  if (entry.opcode == IORING_OP_OPENAT && descriptors.refuses())
    return answer_instead(ring, entry, -EMFILE);
  if (entry.opcode != IORING_OP_RECV || !is_target(entry.fd)) return;
  if ((entry.flags & IOSQE_BUFFER_SELECT) != 0 && active->strikes(no_ring_buffer))
    return answer_instead(ring, entry, -ENOBUFS);
  if (const int error = choose_error(entry.fd, false, true))
    return answer_instead(ring, entry, -error);
  entry.len = static_cast<unsigned>(active->allow(entry.len, short_read));
}

}  // namespace

extern "C" {

// Calls with other flags than the backends' are not theirs.
ssize_t __wrap_recv(int fd, void* into, std::size_t size, int flags) {
  if (flags != MSG_DONTWAIT) return __real_recv(fd, into, size, flags);
  return garble(fd, size, short_read,
                [=](auto most) { return __real_recv(fd, into, most, flags); });
}

ssize_t __wrap_send(int fd, const void* from, std::size_t size, int flags) {
  if (flags != (MSG_DONTWAIT | MSG_NOSIGNAL)) return __real_send(fd, from, size, flags);
  return garble(fd, size, short_write,
                [=](auto most) { return __real_send(fd, from, most, flags); });
}

ssize_t __wrap_sendmsg(int fd, const msghdr* message, int flags) {
  if (message->msg_controllen > 0) return __real_sendmsg(fd, message, flags);
  const iovec first = *message->msg_iov;
  return garble(fd, first.iov_len, short_write, [=](auto most) {
    return most < first.iov_len ? __real_send(fd, first.iov_base, most, flags)
                                : __real_sendmsg(fd, message, flags);
  });
}

ssize_t __wrap_sendfile64(int to, int from, off64_t* at, std::size_t size) noexcept {
  return garble(to, size, short_write,
                [=](auto most) { return __real_sendfile64(to, from, at, most); });
}

ssize_t __wrap_splice(int from, off64_t* from_at, int to, off64_t* to_at, std::size_t size,
                      unsigned flags) noexcept {
  const ssize_t count = __real_splice(from, from_at, to, to_at, size, flags);
  if (count > 0) faults::so_far.spliced_bytes += static_cast<std::size_t>(count);
  return count;
}

int __wrap_accept4(int fd, sockaddr* peer, socklen_t* size, int flags) {
  errno = descriptors.refuses() ? EMFILE : std::exchange(next_accept_error, 0);
  if (errno != 0) return -1;
  return static_cast<int>(
      garble(fd, 0, short_read, [=](auto) { return __real_accept4(fd, peer, size, flags); }));
}

int __wrap_epoll_ctl(int epoll, int change, int fd, epoll_event* event) noexcept {
  ++so_far.system_calls;
  if (active != nullptr && change == EPOLL_CTL_ADD) registered[fd] = {epoll, *event};
  if (change == EPOLL_CTL_DEL) registered.erase(fd);
  return __real_epoll_ctl(epoll, change, fd, event);
}

int __wrap_epoll_wait(int epoll, epoll_event* events, int room, int timeout) {
  ++so_far.system_calls;
  if (active == nullptr) return __real_epoll_wait(epoll, events, room, timeout);
  errno = EINTR;
  // A wait that finds something at once is never interrupted.
  const int ready = __real_epoll_wait(epoll, events, room, 0);
  if (ready != 0 || timeout == 0) return ready;
  if (active->strikes(interrupted)) return -1;
  return __real_epoll_wait(epoll, events, room, timeout);
}

// seccomp cannot see these flags, which are behind a pointer.
int __wrap_io_uring_queue_init_params(unsigned entries, io_uring* ring,
                                      io_uring_params* parameters) {
  if (descriptors.refuses()) return -EMFILE;
  if ((parameters->flags & unknown_setup_flags) != 0) {
    ++setups_refused;
    return -EINVAL;
  }
  latest_ring = ring;
  return __real_io_uring_queue_init_params(entries, ring, parameters);
}

long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  ++so_far.system_calls;
  if ((number == SYS_pidfd_open || number == SYS_openat2) && descriptors.refuses()) {
    errno = EMFILE;
    return -1;
  }
  if (number == SYS_io_uring_enter) {
    const io_uring_sq& queue = latest_ring->sq;
    for (unsigned at = *queue.khead; at != queue.sqe_tail; ++at)
      garble(latest_ring, queue.sqes[at & *queue.kring_mask]);
  }
  return __real_syscall(number, a, b, c, d, e, f);
}

}  // extern "C"
