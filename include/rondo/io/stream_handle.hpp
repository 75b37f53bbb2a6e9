#pragma once

#include <array>
#include <concepts>
#include <iterator>
#include <rondo/base/bytes.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/read_operations.hpp>
#include <rondo/io/write_operations.hpp>
#include <utility>
#include <vector>

namespace rondo {

/// A range of strings, spans or the like, to be written one after another.
template <class Range>
concept bytes_range = requires(const Range& range) {
  { *std::begin(range) } -> std::convertible_to<const_bytes>;
  // A piece that is made on the fly would be gone before it is sent.
  requires std::is_lvalue_reference_v<decltype(*std::begin(range))>;
};

namespace detail {

/// What sockets and pipes have in common. Buffers must outlive the await.
template <class Self, std::derived_from<io_state> State = io_state>
class stream_handle : public io_handle<Self, State> {
 public:
  /// Reads up to `into.size()` bytes; 0 means that the peer has finished sending.
  /// Cancelling loses no bytes.
  read_operation read(mutable_bytes into) { return {this->state(), into}; }

  /// Gives the next bytes in a pooled `buffer`, empty at the end, and holds none while it waits.
  /// Cancelling loses no bytes.
  receive_operation receive() { return receive_operation(this->state()); }

  /// Writes all of `bytes`. Concurrent writes go out whole, in await order. One that is cancelled
  /// part-way fails all later writes with `errc::torn_write`.
  write_operation write(const_bytes bytes) { return {this->state(), bytes}; }

  /// Writes several pieces as one, without copying them.
  template <std::convertible_to<const_bytes>... Pieces>
    requires(sizeof...(Pieces) > 1)
  vectored_write<std::array<iovec, sizeof...(Pieces)>> write(Pieces&&... pieces) {
    return {this->state(), std::array<iovec, sizeof...(Pieces)>{to_iovec(pieces)...}};
  }

  template <bytes_range Range>
  vectored_write<std::vector<iovec>> write(const Range& pieces) {
    std::vector<iovec> list;
    for (const auto& piece : pieces) list.push_back(to_iovec(piece));
    return {this->state(), std::move(list)};
  }

  /// Writes what fits, at least a byte, and gives the count. Cancelling writes nothing.
  write_some_operation write_some(const_bytes bytes) { return {this->state(), bytes}; }

  /// Tells the peer, after the earlier writes, that no more will come. A socket can still read.
  shutdown_operation shutdown() { return shutdown_operation(this->state()); }

  /// Fails the waiting operations with `errc::timed_out` whenever they have waited for `limit`
  /// with no bytes moving either way. `forever`, the default, turns it off.
  void set_idle_timeout(delay limit) { this->state().set_idle_timeout(limit); }

 protected:
  using io_handle<Self, State>::io_handle;
};

}  // namespace detail
}  // namespace rondo
