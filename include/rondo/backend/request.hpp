#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <rondo/base/intrusive_list.hpp>

struct io_uring_sqe;

namespace rondo::detail {

/// What a request asks for. The comments say what `data` points to.
enum class opcode : std::uint8_t {
  accept,       ///< `peer_address`
  connect,      ///< `sockaddr`
  recv,         ///< bytes
  recv_pooled,  ///< `buffer`
  send,         ///< bytes
  sendmsg,      ///< `msghdr`
  attempt,      ///< Nothing: `socket_request::attempt` is called whenever it may succeed.
  open,
  read,   ///< bytes
  write,  ///< bytes
  fsync,
  fdatasync,
  close,
  statx,  ///< `struct statx`
  unlink,
  rename,
  mkdir,
  link,
  symlink,
  writev,  ///< `iovec`s, as many as `size`
  custom,  ///< `custom_entry`
};

constexpr bool is_file_opcode(opcode code) noexcept { return code >= opcode::open; }
constexpr bool is_receive(opcode code) noexcept {
  return code == opcode::recv || code == opcode::recv_pooled;
}

/// Fills in an SQE of the program's own.
class custom_entry {
 public:
  virtual void prepare(io_uring_sqe* entry) noexcept = 0;

 protected:
  ~custom_entry() = default;
};

/// One system call's worth of work. From `start` until `complete` the backend owns the request
/// and all that it points to.
class request : public list_hook<request> {
 public:
  /// Linux moves no more than this in one call, so a result always fits an `int`.
  static constexpr std::size_t max_transfer = 0x7fff'f000;

  virtual void complete() noexcept = 0;

  void set_bytes(const void* bytes, std::size_t count) noexcept {
    data = const_cast<void*>(bytes);
    size = static_cast<std::uint32_t>(count < max_transfer ? count : max_transfer);
  }

  void* data = nullptr;
  std::uint32_t size = 0;
  /// What the call returned, or its `errno` negated. `-ECANCELED` means that it had no effect.
  int result = 0;
  opcode code = opcode::attempt;

 protected:
  request() noexcept = default;
  request(request&&) noexcept = default;
  ~request() = default;

 private:
  friend class uring_driver;

  struct {
    bool in_kernel : 1 = false;
    bool cancel_wanted : 1 = false;
    bool cancel_sent : 1 = false;
    /// A custom entry has given a CQE with more to follow.
    bool has_result : 1 = false;
  } ring_notes_;
};

/// A system call's return value as a request's `result`.
inline int result_of(long returned) noexcept {
  return returned < 0 ? -errno : static_cast<int>(returned);
}

}  // namespace rondo::detail
