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

template <std::size_t Count>
using pieces_write = vectored_write<std::array<iovec, Count>>;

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
  pieces_write<4> write(const_bytes a, const_bytes b, const_bytes c = {}, const_bytes d = {}) {
    return write_pieces(a, b, c, d);
  }

  // A literal must become `const_bytes` where it is written, which a parameter pack would prevent.
  template <std::convertible_to<const_bytes>... More>
  pieces_write<16 + sizeof...(More)> write(
      const_bytes a, const_bytes b, const_bytes c, const_bytes d, const_bytes e, const_bytes f = {},
      const_bytes g = {}, const_bytes h = {}, const_bytes i = {}, const_bytes j = {},
      const_bytes k = {}, const_bytes l = {}, const_bytes m = {}, const_bytes n = {},
      const_bytes o = {}, const_bytes p = {}, const More&... more) {
    return write_pieces(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, const_bytes(more)...);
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

 private:
  template <std::same_as<const_bytes>... Pieces>
  pieces_write<sizeof...(Pieces)> write_pieces(Pieces... pieces) {
    return {this->state(), std::array<iovec, sizeof...(Pieces)>{to_iovec(pieces)...}};
  }
};

}  // namespace detail
}  // namespace rondo
