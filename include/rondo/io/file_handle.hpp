#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <rondo/base/bytes.hpp>
#include <rondo/core/either.hpp>
#include <rondo/core/owned_state.hpp>
#include <rondo/core/task.hpp>
#include <rondo/core/yield.hpp>
#include <rondo/io/file_state.hpp>
#include <rondo/io/pieces.hpp>
#include <rondo/io/read_operations.hpp>
#include <rondo/io/write_operations.hpp>
#include <utility>

namespace rondo::detail {

class [[nodiscard]] file_read final : public file_operation {
 public:
  file_read(file_state& from, mutable_bytes into, std::uint64_t at) noexcept
      : file_operation(from, opcode::read, "read", at) {
    set_bytes(into.data(), into.size());
  }
  [[nodiscard]] std::size_t value() const noexcept { return static_cast<std::size_t>(result); }

 private:
  // A read that is only partly cached is made again elsewhere, so that only the end makes one
  // short.
  bool try_in_place(std::size_t& room) noexcept override {
    if (!may_try_in_place || needs_worker || size > room || !file().is_buffered()) return false;
    const bool positioned = offset != current_position;
    std::size_t total = 0;
    ssize_t count = 0;
    do {
      const iovec rest{.iov_base = static_cast<char*>(data) + total, .iov_len = size - total};
      count =
          ::preadv2(fd, &rest, 1, positioned ? static_cast<off_t>(offset + total) : -1, RWF_NOWAIT);
      if (count > 0) total += static_cast<std::size_t>(count);
    } while (count > 0 && total < size);
    room -= total;
    if (count < 0 && !positioned && total > 0) ::lseek(fd, -static_cast<off_t>(total), SEEK_CUR);
    result = static_cast<int>(total);
    return count >= 0;
  }
};

class [[nodiscard]] file_write final : public file_operation {
 public:
  file_write(file_state& to, const_bytes bytes, std::uint64_t at) noexcept
      : file_operation(to, opcode::write, "write", at), rest_(bytes) {
    set_bytes(rest_.data(), rest_.size());
  }

 private:
  bool advance() noexcept override {
    if (result == 0 && !rest_.empty()) return fail(EIO);
    rest_.remove_prefix(static_cast<std::size_t>(result));
    if (offset != current_position) offset += static_cast<std::uint64_t>(result);
    set_bytes(rest_.data(), rest_.size());
    return rest_.empty();
  }

  const_bytes rest_;
};

class [[nodiscard]] file_write_some final : public file_operation {
 public:
  file_write_some(file_state& to, const_bytes bytes) noexcept
      : file_operation(to, opcode::write, "write", current_position) {
    set_bytes(bytes.data(), bytes.size());
  }

  [[nodiscard]] std::size_t value() const noexcept { return static_cast<std::size_t>(result); }

 private:
  bool advance() noexcept override { return result > 0 || size == 0 || fail(EIO); }
};

/// See `draining_write`.
class [[nodiscard]] file_draining_write final : public file_operation {
 public:
  file_draining_write(file_state& to, buffer& bytes) noexcept
      : file_operation(to, opcode::write, "write", current_position), bytes_(bytes) {
    set_bytes(bytes.data(), bytes.size());
  }

 private:
  bool advance() noexcept override {
    if (result == 0 && !bytes_.empty()) return fail(EIO);
    bytes_.consume(static_cast<std::size_t>(result));
    set_bytes(bytes_.data(), bytes_.size());
    return bytes_.empty();
  }

  [[nodiscard]] bool may_tear() const noexcept override { return false; }

  buffer& bytes_;
};

template <class Pieces>
class [[nodiscard]] file_vectored_write final : public file_operation {
 public:
  file_vectored_write(file_state& to, Pieces pieces) noexcept
      : file_operation(to, opcode::writev, "write", current_position), rest_(std::move(pieces)) {}

 private:
  bool start() override {
    request_rest();
    return file_operation::start();
  }

  bool advance() noexcept override {
    if (result == 0 && size > 0) return fail(EIO);
    rest_.consume(static_cast<std::size_t>(result));
    request_rest();
    return size == 0;
  }

  void request_rest() noexcept {
    const std::span<iovec> next = rest_.next();
    set_bytes(next.data(), next.size());
  }

  iovec_list<Pieces> rest_;
};

class file_close_wait final : public phase_wait {
 public:
  explicit file_close_wait(file_state& closed) noexcept
      : phase_wait(phase::close), file_(&closed) {}
  [[nodiscard]] std::string describe() const override { return "close " + file_->name; }

 private:
  bool start() override {
    file_->await_closed(*this);
    return false;
  }

  ref_ptr<file_state> file_;
};

/// A descriptor that may be a file, a pipe or a terminal, as a stream.
template <class Self>
class file_handle : public ref_control<Self, file_handle<Self>>,
                    public writes_pieces<file_handle<Self>> {
 public:
  /// Reads at the current position, after the earlier reads and writes there; 0 means the end.
  /// Cancelling loses no bytes.
  either<file_read, read_operation> read(mutable_bytes into) {
    file_state& file = state();
    if (file.pollable) return read_operation(claimed(file.pollable), into);
    return file_read(file, into, file_request::current_position);
  }

  /// Writes all of `bytes` at the current position, after the earlier reads and writes there.
  /// On a file, a write that has begun is finished even if it is cancelled. One that fails part-way
  /// fails later writes with `errc::torn_write`, until a `seek` or a `truncate`.
  either<file_write, write_operation> write(const_bytes bytes) {
    file_state& file = state();
    if (file.pollable) return write_operation(claimed(file.pollable), bytes);
    return file_write(file, bytes, file_request::current_position);
  }

  using writes_pieces<file_handle>::write;

  /// Writes what fits, at least a byte, and gives the count. A failure writes nothing.
  either<file_write_some, write_some_operation> write_some(const_bytes bytes) {
    file_state& file = state();
    if (file.pollable) return write_some_operation(claimed(file.pollable), bytes);
    return file_write_some(file, bytes);
  }

  /// Waits for the earlier writes. Of a pipe or a socket, it also ends this handle's side.
  either<file_write, shutdown_operation> shutdown() {
    file_state& file = state();
    if (file.pollable) return shutdown_operation(claimed(file.pollable));
    return file_write(file, {}, file_request::current_position);
  }

  /// Refuses further operations at once, and closes the descriptor off the loop's thread when
  /// those that are running have finished. Awaiting the result, which is optional, resumes in the
  /// close phase and throws if the close failed.
  file_close_wait close() {
    state().close_in_background();
    return file_close_wait(state());
  }

  [[nodiscard]] bool is_open() const { return state_ && state_.unclaimed().is_open(); }

  /// The descriptor, which this handle still owns; -1 once closed.
  [[nodiscard]] int native_handle() const {
    return state_ ? state_.unclaimed().native_handle() : -1;
  }

  /// Gives up the descriptor. No operation may be in flight.
  [[nodiscard]] unique_fd release() { return state().release(); }

  /// Whether waiting on it keeps the loop alive.
  [[nodiscard]] bool has_ref() const { return state_.unclaimed().has_ref(); }

 private:
  friend Self;
  friend ref_control<Self, file_handle>;
  friend writes_pieces<file_handle>;

  void set_ref(bool ref) { state().set_ref(ref); }

  template <class Pieces>
  either<file_vectored_write<Pieces>, vectored_write<Pieces>> write_pieces(Pieces pieces) {
    file_state& file = state();
    if (file.pollable) return vectored_write<Pieces>(claimed(file.pollable), std::move(pieces));
    return file_vectored_write<Pieces>(file, std::move(pieces));
  }

  friend either<file_draining_write, draining_write> write_draining(file_handle& self,
                                                                    buffer& bytes) {
    file_state& file = self.state();
    if (file.pollable) return draining_write(claimed(file.pollable), bytes);
    return file_draining_write(file, bytes);
  }

  friend file_state& unclaimed_state_of(const file_handle& self) { return self.state_.unclaimed(); }
  friend file_state& state_of(const file_handle& self) { return self.state(); }

  file_handle() noexcept = default;
  explicit file_handle(ref_ptr<file_state> state) noexcept : state_(std::move(state)) {}

  [[nodiscard]] file_state& state() const { return *state_; }

  owned_state<file_state> state_;
};

}  // namespace rondo::detail
