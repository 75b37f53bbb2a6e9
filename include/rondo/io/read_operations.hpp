#pragma once

#include <cstddef>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/io/io_state.hpp>
#include <rondo/io/raw_io.hpp>
#include <utility>

namespace rondo::detail {

/// `for_sockets` if the descriptor is one; otherwise the operation makes its own call.
inline opcode opcode_for(const io_state& stream, opcode for_sockets) noexcept {
  return stream.kind == descriptor_kind::socket ? for_sockets : opcode::attempt;
}

class stream_read : public io_operation {
 protected:
  stream_read(io_state& from, opcode for_sockets) noexcept
      : io_operation(from, direction::in, opcode_for(from, for_sockets)) {}
  stream_read(stream_read&&) noexcept = default;
  ~stream_read() = default;

  /// For `prepare`. Saves a call that would almost surely find nothing.
  void skip_try_if_drained() noexcept { expects_wait = handle().drained_in == loop().turn(); }

 private:
  [[nodiscard]] const char* verb() const noexcept final { return "read"; }

  bool advance() noexcept final {
    if (result == 0) set_error(handle().fatal_error);
    handle().drained_in = drained_its_socket(*this) ? std::optional(loop().turn()) : std::nullopt;
    return true;
  }
};

class [[nodiscard]] read_operation final : public stream_read {
 public:
  read_operation(io_state& from, mutable_bytes into) noexcept : stream_read(from, opcode::recv) {
    set_bytes(into.data(), into.size());
  }

  [[nodiscard]] std::size_t value() const noexcept { return static_cast<std::size_t>(result); }

 private:
  bool prepare() noexcept override {
    skip_try_if_drained();
    return size > 0;
  }

  int attempt() noexcept override { return read_now(handle(), {data, size}); }
};

class [[nodiscard]] receive_operation final : public stream_read {
 public:
  explicit receive_operation(io_state& from) noexcept : stream_read(from, opcode::recv_pooled) {}

  buffer value() noexcept { return std::move(received_); }

 private:
  bool prepare() noexcept override {
    skip_try_if_drained();
    data = &received_;
    return true;
  }

  int attempt() noexcept override {
    return read_pooled(received_, [this](mutable_bytes room) { return read_now(handle(), room); });
  }

  buffer received_;
};

}  // namespace rondo::detail
