#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstddef>
#include <limits>
#include <optional>
#include <rondo/backend/file_request.hpp>
#include <rondo/base/ref_ptr.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/core/operation.hpp>
#include <rondo/core/scheduler.hpp>
#include <rondo/core/yield.hpp>
#include <rondo/io/file_call.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/io_state.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::detail {

class file_operation;

/// The type and size that the kernel has cached, so this does not wait for a network file system.
/// All zero if `fd` is not open.
inline struct statx cached_status(int fd) noexcept {
  struct statx status{};
  ::statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_SIZE, &status);
  return status;
}

/// An open file. Its descriptor outlasts `close` until no request can still name it.
class file_state final : public ref_counted, public loop_bound, private file_request {
 public:
  file_state(unique_fd descriptor, std::string label) noexcept
      : name(std::move(label)), descriptor_(std::move(descriptor)) {}

  [[nodiscard]] bool is_open() const noexcept { return !closed_; }
  [[nodiscard]] int native_handle() const noexcept { return closed_ ? -1 : descriptor_.get(); }
  [[nodiscard]] bool has_ref() const noexcept { return ref_; }
  void set_ref(bool ref) noexcept;

  /// Requests that are running finish; operations that wait their turn fail.
  void close() noexcept {
    closed_ = true;
    if (pollable) pollable->close();
    close_if_unused();
  }

  /// The same, but the system call is made off the loop's thread, since it may flush.
  void close_in_background() noexcept {
    in_background_ =
        in_background_ || (!closed_ && owner() != nullptr && !owner()->shields_broken());
    close();
  }

  /// Resumes `closer` in the close phase once the descriptor is closed.
  void await_closed(phase_wait& closer) noexcept {
    closers_.push_back(closer);
    close_if_unused();
  }

  [[nodiscard]] unique_fd release() {
    if (in_use()) throw usage_error("rondo: a file was released with operations in flight");
    unique_fd released = std::move(descriptor_);
    close();
    return released;
  }

  void poll_through(unique_fd duplicate, descriptor_kind how) {
    pollable = make_ref<named_io_state>(std::move(duplicate), how, name);
  }

  /// Whether the file system says when a read would have to wait, as those of local disks do. On
  /// others, such as FUSE and NFS, any call may wait for a server.
  [[nodiscard]] bool is_local() noexcept {
    // A seed's run must not depend on where the scratch folder is.
    if (thread_simulator != nullptr) return true;
    if (!local_) {
      // Far past any end, this reads nothing, but is refused where RWF_NOWAIT is.
      char byte = 0;
      const iovec into{.iov_base = &byte, .iov_len = 1};
      const off_t far = std::numeric_limits<off_t>::max() / 2;
      local_ = S_ISREG(cached_status(native_handle()).stx_mode) &&
               ::preadv2(native_handle(), &into, 1, far, RWF_NOWAIT) == 0;
    }
    return *local_;
  }

  /// Whether reads go through the page cache. With `O_DIRECT`, one waits in spite of `RWF_NOWAIT`.
  [[nodiscard]] bool is_buffered() const noexcept {
    return (::fcntl(native_handle(), F_GETFL) & O_DIRECT) == 0;
  }

  std::string name;
  /// A write at the current position failed part-way.
  bool torn = false;
  /// Others may hold the same open file, and so its position.
  bool shared = true;
  /// For a FIFO, a socket or a terminal, where a read may wait for ever: a duplicate to poll.
  ref_ptr<io_state> pollable;

 private:
  friend file_operation;
  friend class file_pin;

  [[nodiscard]] bool needs_own_loop() const noexcept override { return true; }

  [[nodiscard]] bool in_use() const noexcept {
    return !sequential_.empty() || !others_.empty() || pins_ > 0;
  }

  void close_if_unused() noexcept {
    if (!closed_ || in_use() || closing_) return;
    if (in_background_ && descriptor_ && submit_close()) return;
    descriptor_.reset();
    while (phase_wait* const closer = closers_.pop_front()) {
      closer->set_error(close_error_);
      closer->enqueue();
    }
  }

  bool submit_close() noexcept {
    code = opcode::close;
    fd = descriptor_.get();
    try {
      owner()->io().start(*this);
    } catch (...) {
      return false;
    }
    static_cast<void>(descriptor_.release());
    closing_ = true;
    add_owner();
    owner()->hold();
    owner()->job_began();
    return true;
  }

  void complete() noexcept override {
    owner()->release_hold();
    owner()->job_ended();
    closing_ = false;
    // The ring gives ECANCELED, having done nothing, when it cannot start a thread.
    close_error_ = result == -ECANCELED ? -result_of(::close(fd)) : -result;
    close_if_unused();
    drop_owner();
  }

  unique_fd descriptor_;
  /// Those that use the file's position, in await order. Only the first is running.
  wait_queue<file_operation> sequential_;
  wait_queue<file_operation> others_;
  wait_queue<phase_wait> closers_;
  std::size_t pins_ = 0;
  int close_error_ = 0;
  std::optional<bool> local_;
  bool ref_ = true;
  bool closed_ = false;
  bool in_background_ = false;
  bool closing_ = false;
};

/// Keeps a file's descriptor open, for calls that are not requests.
class file_pin {
 public:
  /// Throws if the file is closed; the error says `what`.
  file_pin(file_state& file, std::string_view what) : file_(&file) {
    if (!file.is_open()) throw error(errc::closed, std::string(what));
    ++file.pins_;
  }
  file_pin(file_pin&&) noexcept = default;
  ~file_pin() {
    if (!file_) return;
    --file_->pins_;
    file_->close_if_unused();
  }

  [[nodiscard]] int fd() const noexcept { return file_->descriptor_.get(); }

 private:
  ref_ptr<file_state> file_;
};

/// A `file_call` on an open file.
class file_operation : public file_call {
 public:
  [[nodiscard]] std::string describe() const override { return verb_ + (' ' + file_->name); }

  /// As in libuv, a write that has begun keeps the loop alive even if its file is unref'd.
  [[nodiscard]] bool holds_loop() const noexcept {
    return file_->has_ref() || cancel_requested() ||
           (code != opcode::read && code != opcode::statx);
  }

 protected:
  /// At `current_position` it waits for the earlier ones that are.
  file_operation(file_state& file, opcode call, const char* verb, std::uint64_t at = 0) noexcept
      : file_call(call), file_(&file), verb_(verb) {
    offset = at;
  }
  file_operation(file_operation&&) noexcept = default;
  ~file_operation() = default;

  bool start() override {
    file_->claim();
    if (!file_->is_open()) return fail(errc::closed);
    const bool sequential = offset == current_position;
    if (follows_torn_write()) return fail(errc::torn_write);
    // Only the system calls lock a position that others move too; the ring does not.
    // Nor does the ring move it after a failure part-way, which `fix_position` mends for plain
    // writes.
    needs_worker = (file_->shared && sequential) || code == opcode::writev;
    may_try_in_place = code == opcode::read && file_->is_local();
    fd = file_->native_handle();
    if (!sequential || file_->sequential_.empty()) submit();
    (sequential ? file_->sequential_ : file_->others_).push_back(*this);
    keep_alive(holds_loop());
    return false;
  }

  [[nodiscard]] const file_state& file() const noexcept { return *file_; }

 private:
  void on_over() noexcept final {
    operation::unlink();
    if (is_sequential_write() && committed() && failed() && may_tear()) file_->torn = true;
    wait_queue<file_operation>& lane = file_->sequential_;
    while (offset == current_position && !lane.empty() && !lane.front().take_turn())
      lane.front().finish();
    file_->close_if_unused();
  }

  bool take_turn() noexcept {
    if (!file_->is_open()) return !fail(errc::closed);
    return follows_torn_write() ? !fail(errc::torn_write) : try_submit();
  }

  [[nodiscard]] virtual bool may_tear() const noexcept { return true; }

  [[nodiscard]] bool is_sequential_write() const noexcept {
    return (code == opcode::write || code == opcode::writev) && offset == current_position;
  }

  [[nodiscard]] bool follows_torn_write() const noexcept {
    return file_->torn && is_sequential_write();
  }

  ref_ptr<file_state> file_;
  const char* verb_;
};

inline void file_state::set_ref(bool ref) noexcept {
  ref_ = ref;
  if (pollable) pollable->set_ref(ref);
  for (wait_queue<file_operation>* const list : {&sequential_, &others_})
    for (file_operation& waiting : *list) waiting.keep_alive(waiting.holds_loop());
}

}  // namespace rondo::detail
