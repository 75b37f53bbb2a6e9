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

class [[nodiscard]] read_operation final : public io_operation {
 public:
  read_operation(io_state& from, mutable_bytes into) noexcept
      : io_operation(from, direction::in, opcode_for(from, opcode::recv)) {
    set_bytes(into.data(), into.size());
  }

  [[nodiscard]] std::size_t value() const noexcept { return static_cast<std::size_t>(result); }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "read"; }
  bool prepare() noexcept override { return size > 0; }
  int attempt() noexcept override { return read_now(handle(), {data, size}); }
};

class [[nodiscard]] receive_operation final : public io_operation {
 public:
  explicit receive_operation(io_state& from) noexcept
      : io_operation(from, direction::in, opcode_for(from, opcode::recv_pooled)) {}

  buffer value() noexcept { return std::move(received_); }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "read"; }

  bool prepare() noexcept override {
    data = &received_;
    return true;
  }

  int attempt() noexcept override {
    return read_pooled(received_, [this](mutable_bytes room) { return read_now(handle(), room); });
  }

  buffer received_;
};

}  // namespace rondo::detail
