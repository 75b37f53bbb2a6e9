#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <rondo/base/bytes.hpp>
#include <rondo/io/io_state.hpp>
#include <rondo/io/pieces.hpp>
#include <rondo/io/raw_io.hpp>
#include <rondo/io/read_operations.hpp>
#include <span>
#include <utility>
#include <vector>

namespace rondo::detail {

/// A write that must go out whole. If it stops part-way, the stream takes no more writes, so that
/// a torn message is never followed by a whole one.
class whole_write : public io_operation {
 protected:
  whole_write(io_state& to, opcode call) noexcept : io_operation(to, direction::out, call) {}
  whole_write(whole_write&&) noexcept = default;
  ~whole_write() = default;

  [[nodiscard]] const char* verb() const noexcept override { return "write"; }

  /// Fills in the next request. False if nothing is left.
  virtual bool prepare_rest() noexcept = 0;
  /// True if nothing is left.
  virtual bool consume(std::size_t count) noexcept = 0;

 private:
  bool prepare() noexcept final { return handle().torn ? !fail(errc::torn_write) : prepare_rest(); }

  bool advance() noexcept final {
    made_progress = made_progress || result > 0;
    return consume(static_cast<std::size_t>(result));
  }

  void on_cut_short() noexcept override { handle().torn = handle().torn || made_progress; }
};

class write_base : public whole_write {
 protected:
  write_base(io_state& to, const_bytes bytes) noexcept
      : whole_write(to, opcode_for(to, opcode::send)), left_(bytes.size()) {
    set_bytes(bytes.data(), left_);
  }
  write_base(write_base&&) noexcept = default;
  ~write_base() = default;

  bool consume(std::size_t count) noexcept override {
    set_bytes(static_cast<const char*>(data) + count, left_ -= count);
    return left_ == 0;
  }

 private:
  bool prepare_rest() noexcept final { return left_ > 0; }

  int attempt() noexcept final {
    const iovec piece{.iov_base = data, .iov_len = size};
    return write_now(handle(), {&piece, 1});
  }

  std::size_t left_;
};

class [[nodiscard]] write_operation final : public write_base {
 public:
  write_operation(io_state& to, const_bytes bytes) noexcept : write_base(to, bytes) {}
};

/// A whole write that takes what it has sent out of its buffer. Its caller can go on from there
/// after a failure, so it does not tear the stream.
class [[nodiscard]] draining_write final : public write_base {
 public:
  draining_write(io_state& to, buffer& bytes) noexcept : write_base(to, bytes), bytes_(bytes) {}

 private:
  bool consume(std::size_t count) noexcept override {
    bytes_.consume(count);
    return write_base::consume(count);
  }

  void on_cut_short() noexcept override {}

  buffer& bytes_;
};

class [[nodiscard]] write_some_operation final : public write_base {
 public:
  write_some_operation(io_state& to, const_bytes bytes) noexcept : write_base(to, bytes) {}
  [[nodiscard]] std::size_t value() const noexcept { return static_cast<std::size_t>(result); }

 private:
  bool consume(std::size_t /*count*/) noexcept override { return true; }
};

/// `Pieces` is an array or a vector of `iovec`.
template <class Pieces>
  requires std::convertible_to<Pieces&, std::span<iovec>>
class [[nodiscard]] vectored_write final : public whole_write {
 public:
  vectored_write(io_state& to, Pieces pieces) noexcept
      : whole_write(to, opcode_for(to, opcode::sendmsg)), rest_(std::move(pieces)) {}

 private:
  bool prepare_rest() noexcept override {
    message_.msg_iov = rest_.next().data();
    message_.msg_iovlen = rest_.next().size();
    data = &message_;
    return message_.msg_iovlen > 0;
  }

  bool consume(std::size_t count) noexcept override {
    rest_.consume(count);
    return rest_.next().empty();
  }

  int attempt() noexcept override {
    return write_now(handle(), {message_.msg_iov, message_.msg_iovlen});
  }

  iovec_list<Pieces> rest_;
  msghdr message_{};
};

inline std::size_t try_write_now(io_state& to, const_bytes bytes) noexcept {
  if (bytes.empty() || !to.is_open() || to.torn || to.is_writing() ||
      to.kind != descriptor_kind::socket)
    return 0;
  const ssize_t count =
      sys::send(to.fd.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0) {
    to.note_failure(errno);
    return 0;
  }
  to.note_progress();
  return static_cast<std::size_t>(count);
}

/// Waits its turn among the writes.
class [[nodiscard]] shutdown_operation final : public io_operation {
 public:
  explicit shutdown_operation(io_state& stream) noexcept
      : io_operation(stream, direction::out, opcode::attempt) {}

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "shutdown"; }

  bool prepare() noexcept override {
    // Closing is the only way to end a pipe, and a pipe has only the one direction.
    if (handle().kind != descriptor_kind::socket)
      handle().close();
    else if (sys::shutdown(fd(), SHUT_WR) < 0)
      set_error(errno);
    if (failed()) handle().history.call_failed = true;
    return false;
  }
};

}  // namespace rondo::detail
