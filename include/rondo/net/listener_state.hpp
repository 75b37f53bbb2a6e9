#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <new>
#include <rondo/io/io_state.hpp>
#include <rondo/net/socket_address.hpp>
#include <string>
#include <utility>
#include <vector>

namespace rondo::detail {

struct accepted_socket {
  unique_fd descriptor;
  peer_address peer{.storage = {}, .size = sizeof(sockaddr_storage)};
};

/// A listening socket, with what it owes to the connections in its backlog.
class listener_state final : public io_state {
 public:
  listener_state(unique_fd descriptor, std::string label) noexcept
      : io_state(std::move(descriptor), descriptor_kind::socket), name_(std::move(label)) {}

  [[nodiscard]] std::string name() const override { return name_; }

  /// A connection copies its listener's options when it arrives, so the `queued` that are there
  /// already get this one as they are accepted.
  void pass_on_option(int level, int name, int value, std::size_t queued) {
    if (queued == 0) return;
    late_options_.push_back({level, name, value});
    late_connections_ = queued;
  }

  /// Takes what accept returned. Invalid, with `errno` set, on failure.
  [[nodiscard]] unique_fd own_accepted(int accepted) noexcept {
    unique_fd socket = own_new_fd(accepted);
    if (!socket || late_connections_ == 0) return socket;
    for (const option& each : late_options_)
      sys::setsockopt(socket.get(), each.level, each.name, &each.value, sizeof each.value);
    if (--late_connections_ == 0) late_options_.clear();
    return socket;
  }

  /// `other` is a new duplicate of this listener.
  void share_with(listener_state& other) {
    if (!open_duplicates_) open_duplicates_ = std::make_shared<std::atomic<std::size_t>>(1);
    ++*open_duplicates_;
    other.open_duplicates_ = open_duplicates_;
    shared = true;
  }

  void close() noexcept {
    if (!is_open()) return;
    // Another process may have the socket too, but nothing tells whether that one will stay.
    const bool is_last = !open_duplicates_ || --*open_duplicates_ == 0;
    if (is_last && owner() != nullptr && !owner()->forked()) accept_leftovers();
    io_state::close();
  }

  /// The kernel resets the connections that wait at a listener when it is closed. So that a
  /// draining server answers them, `close` first accepts up to `count` of them.
  void keep_backlog(std::size_t count) noexcept {
    max_leftovers_ = count;
    if (count == 0) leftovers_.clear();
  }

  /// The oldest of those; it has no descriptor if there is none.
  [[nodiscard]] accepted_socket take_leftover() noexcept {
    if (leftovers_.empty()) return {};
    accepted_socket next = std::move(leftovers_.back());
    leftovers_.pop_back();
    return next;
  }

  /// Of a TCP listener.
  socket_address address;

 private:
  struct option {
    int level;
    int name;
    int value;
  };

  void accept_leftovers() noexcept {
    while (leftovers_.size() < max_leftovers_) {
      accepted_socket next;
      auto* const peer = reinterpret_cast<sockaddr*>(&next.peer.storage);
      next.descriptor = own_accepted(sys::accept4(fd.get(), peer, &next.peer.size, accept_flags));
      if (!next.descriptor && (errno == ECONNABORTED || errno == EINTR)) continue;
      if (!next.descriptor) break;
      try {
        leftovers_.push_back(std::move(next));
      } catch (const std::bad_alloc&) {
        break;
      }
    }
    std::reverse(leftovers_.begin(), leftovers_.end());
  }

  std::string name_;
  std::vector<option> late_options_;
  std::size_t late_connections_ = 0;
  std::size_t max_leftovers_ = 0;
  /// Newest first.
  std::vector<accepted_socket> leftovers_;
  /// Null until it is first duplicated.
  std::shared_ptr<std::atomic<std::size_t>> open_duplicates_;
};

}  // namespace rondo::detail
