#pragma once

#include <array>
#include <concepts>
#include <iterator>
#include <rondo/base/bytes.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/io/io_handle.hpp>
#include <rondo/io/read_operations.hpp>
#include <rondo/io/readiness.hpp>
#include <rondo/io/write_operations.hpp>
#include <utility>
#include <vector>

namespace rondo {

namespace detail {

/// What sockets and pipes have in common. Buffers must outlive the await.
template <class Self, std::derived_from<io_state> State = io_state>
class stream_handle : public io_handle<Self, State>,
                      public writes_pieces<stream_handle<Self, State>> {
 public:
  /// See `lowlevel::descriptor_stream`.
  using stream_handle_of = Self;

  /// Reads up to `into.size()` bytes; 0 means that the peer has finished sending.
  /// Cancelling loses no bytes.
  read_operation read(mutable_bytes into) { return {this->state(), into}; }

  /// Gives the next bytes in a pooled `buffer`, empty at the end, and holds none while it waits.
  /// Cancelling loses no bytes.
  receive_operation receive() { return receive_operation(this->state()); }

  /// Writes all of `bytes`. Concurrent writes go out whole, in await order. One that is cancelled
  /// part-way fails all later writes with `errc::torn_write`.
  write_operation write(const_bytes bytes) { return {this->state(), bytes}; }

  using writes_pieces<stream_handle>::write;

  /// Writes what fits right now and gives the count, without waiting. It gives 0 if other writes
  /// are under way, or for a failure, which the next `write` then reports.
  [[nodiscard]] std::size_t try_write(const_bytes bytes) {
    return try_write_now(this->state(), bytes);
  }

  /// Whether a read would finish at once: with bytes, the end or a failure.
  [[nodiscard]] bool has_input() const {
    return !this->is_open() || poll_now(this->native_handle(), POLLIN) != 0;
  }

  /// These go on when such a call would not wait, which includes the end and a failure.
  ready_wait readable() { return {this->state(), direction::in}; }
  ready_wait writable() { return {this->state(), direction::out}; }

  /// Writes what fits, at least a byte, and gives the count. Cancelling writes nothing.
  write_some_operation write_some(const_bytes bytes) { return {this->state(), bytes}; }

  /// Tells the peer, after the earlier writes, that no more will come. A socket can still read.
  shutdown_operation shutdown() { return shutdown_operation(this->state()); }

  /// Fails the waiting operations with `errc::timed_out` whenever they have waited for `limit`
  /// with no bytes moving either way. `forever`, the default, turns it off.
  void set_idle_timeout(delay limit) { this->state().set_idle_timeout(limit); }

 protected:
  using io_handle<Self, State>::io_handle;

 private:
  friend writes_pieces<stream_handle>;

  friend draining_write write_draining(stream_handle& self, buffer& bytes) {
    return {self.state(), bytes};
  }

  template <class Pieces>
  vectored_write<Pieces> write_pieces(Pieces pieces) {
    return {this->state(), std::move(pieces)};
  }
};

}  // namespace detail
}  // namespace rondo
