#pragma once

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <rondo/base/bytes.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/io/write_operations.hpp>
#include <rondo/net/datagram.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace rondo {

/// Linux's limit for one message.
inline constexpr std::size_t max_passed_descriptors = 253;

struct received_descriptors {
  /// The bytes that came with them; on a stream, 0 is the end.
  std::size_t size = 0;
  /// Close-on-exec.
  std::vector<unique_fd> descriptors;
  /// Something is lost: descriptors past the process's limit, or the rest of a long datagram.
  bool truncated = false;
};

namespace detail {

/// Room for all descriptors, and for credentials if the socket asks for those.
struct control_space {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_passed_descriptors * sizeof(int)) +
                                        CMSG_SPACE(sizeof(ucred))> bytes{};
};

class [[nodiscard]] descriptor_send final : public whole_write {
 public:
  descriptor_send(io_state& to, const_bytes bytes, std::span<const int> descriptors)
      : whole_write(to, opcode::attempt), rest_(bytes) {
    if (descriptors.size() > max_passed_descriptors)
      throw_errno(EINVAL, "send over " + std::to_string(max_passed_descriptors) +
                              " descriptors to " + to.name());
    // A stream would drop them without a word.
    if (bytes.empty()) throw_errno(EINVAL, "send descriptors without any bytes to " + to.name());
    // By the time that there is room, the caller's numbers could stand for other files.
    for (const int each : descriptors)
      check(::fcntl(each, F_GETFD), "send a descriptor to " + to.name());
    for (const int each : descriptors) descriptors_.push_back(unique_fd::duplicate(each));
  }

 private:
  bool prepare_rest() noexcept override { return true; }

  bool consume(std::size_t count) noexcept override {
    descriptors_.clear();
    rest_.remove_prefix(count);
    return rest_.empty();
  }

  int attempt() noexcept override {
    message_parts parts{to_iovec(rest_), {}, {}};
    msghdr header = parts.header(nullptr, 0);
    control_space control;
    if (!descriptors_.empty()) attach(header, control);
    return result_of(::sendmsg(fd(), &header, datagram_send_flags));
  }

  void attach(msghdr& header, control_space& control) const noexcept {
    const std::size_t length = descriptors_.size() * sizeof(int);
    header.msg_control = control.bytes.data();
    header.msg_controllen = CMSG_SPACE(length);
    auto* const rights = static_cast<cmsghdr*>(header.msg_control);
    rights->cmsg_len = CMSG_LEN(length);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    for (std::size_t index = 0; index < descriptors_.size(); ++index) {
      const int number = descriptors_[index].get();
      std::memcpy(CMSG_DATA(rights) + index * sizeof number, &number, sizeof number);
    }
  }

  const_bytes rest_;
  std::vector<unique_fd> descriptors_;
};

class [[nodiscard]] descriptor_receive final : public io_operation {
 public:
  descriptor_receive(io_state& from, mutable_bytes into)
      : io_operation(from, direction::in, opcode::attempt), into_(into) {
    // Memory comes first: once the descriptors have left the kernel, failing would lose them.
    received_.descriptors.reserve(max_passed_descriptors);
  }

  received_descriptors value() noexcept { return std::move(received_); }

 private:
  [[nodiscard]] const char* verb() const noexcept override { return "read"; }
  bool prepare() noexcept override { return !into_.empty(); }

  int attempt() noexcept override {
    message_parts parts{};
    control_space control;
    msghdr header = parts.to_receive(into_);
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
    const int count = result_of(::recvmsg(fd(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
    if (count < 0) return count;
    received_.size = static_cast<std::size_t>(count);
    received_.truncated = (header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0;
    for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part))
      if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS) take(*part);
    return count;
  }

  void take(const cmsghdr& rights) noexcept {
    for (std::size_t at = 0; CMSG_LEN(at) < rights.cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(&rights) + at, sizeof number);
      if (unique_fd passed = own_new_fd(number))
        received_.descriptors.push_back(std::move(passed));
      else
        received_.truncated = true;
    }
  }

  mutable_bytes into_;
  received_descriptors received_;
};

}  // namespace detail
}  // namespace rondo
