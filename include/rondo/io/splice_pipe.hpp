#pragma once

#include <fcntl.h>

#include <algorithm>
#include <concepts>
#include <csignal>
#include <cstdint>
#include <rondo/base/signal_mask.hpp>
#include <rondo/io/kernel_pipe.hpp>
#include <rondo/io/write_operations.hpp>
#include <utility>

namespace rondo::lowlevel {

/// One of rondo's own sockets or pipes, and no class that is derived from one and may watch its
/// bytes.
template <class S>
concept descriptor_stream = std::same_as<typename S::stream_handle_of, S>;

/// Carries bytes from one socket to another inside the kernel, with no copy. It holds a pipe only
/// while it holds bytes.
class splice_pipe {
  class drain_operation;

 public:
  /// Less is cheaper to copy.
  static constexpr std::size_t least = std::size_t{32} << 10;

  /// Takes up to `most` of the bytes that `from` has now, and gives the count. 0 means that a plain
  /// read has to go on: there are no bytes, `from` is no socket, or no pipe is to be had. That read
  /// also reports any failure.
  template <descriptor_stream Source>
  [[nodiscard]] std::size_t fill(Source& from, std::uint64_t most = max_fill) {
    detail::io_state& source = state_of(from);
    if (!supports(from) || source.is_reading() || most == 0) return 0;
    if (!pipe_) pipe_ = detail::kernel_pipe::take();
    if (!pipe_) return 0;
    const ssize_t count = ::splice(source.fd.get(), nullptr, pipe_->writing_end.get(), nullptr,
                                   std::min<std::uint64_t>(most, max_fill), SPLICE_F_NONBLOCK);
    if (count < 0) source.note_failure(errno);
    if (count <= 0) return add(0);
    source.note_progress();
    return add(count);
  }

  /// Whether `stream` can be either end.
  template <descriptor_stream Stream>
  [[nodiscard]] static bool supports(Stream& stream) {
    return state_of(stream).kind == detail::descriptor_kind::socket &&
           detail::thread_simulator == nullptr;
  }

  /// Writes `count` of the bytes that it holds, as `to.write` would, and gives the count.
  template <descriptor_stream Sink>
  drain_operation drain(Sink& to, std::size_t count);

 private:
  static constexpr std::size_t max_fill = std::size_t{1} << 20;

  std::size_t add(ssize_t change) noexcept {
    size_ += static_cast<std::size_t>(change);
    if (size_ == 0) detail::kernel_pipe::give_back(std::move(pipe_));
    return static_cast<std::size_t>(change);
  }

  detail::kernel_pipe::pointer pipe_;
  std::size_t size_ = 0;
};

class [[nodiscard]] splice_pipe::drain_operation final : public detail::whole_write {
 public:
  drain_operation(detail::io_state& to, splice_pipe& from, std::size_t count) noexcept
      : whole_write(to, detail::opcode::attempt), from_(from), count_(count) {}

  [[nodiscard]] std::uint64_t value() const noexcept { return sent_; }

 private:
  bool prepare_rest() noexcept override { return sent_ < count_; }
  bool consume(std::size_t count) noexcept override {
    from_.add(-static_cast<ssize_t>(count));
    return (sent_ += count) == count_;
  }

  int attempt() noexcept override {
    return detail::without_signal(SIGPIPE, [this] {
      return ::splice(from_.pipe_->reading_end.get(), nullptr, fd(), nullptr, count_ - sent_,
                      SPLICE_F_NONBLOCK);
    });
  }

  splice_pipe& from_;
  std::size_t count_;
  std::size_t sent_ = 0;
};

template <descriptor_stream Sink>
splice_pipe::drain_operation splice_pipe::drain(Sink& to, std::size_t count) {
  if (count > size_) throw usage_error("rondo: a splice_pipe was asked for more than it holds");
  return {state_of(to), *this, count};
}

}  // namespace rondo::lowlevel
