#pragma once

#include <cstdint>
#include <rondo/base/buffer.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/splice_pipe.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/sync/when_all.hpp>
#include <utility>

namespace rondo {

namespace detail {

/// Goes on for as long as the bytes come in bulk.
template <lowlevel::descriptor_stream Source, lowlevel::descriptor_stream Sink>
task<std::uint64_t> splice_bulk(Source& from, Sink& to) {
  using lowlevel::splice_pipe;
  splice_pipe pipe;
  std::uint64_t total = 0;
  bool is_bulk = splice_pipe::supports(from) && splice_pipe::supports(to);
  while (is_bulk) {
    std::size_t count = pipe.fill(from);
    const bool waits = count == 0;
    if (waits) {
      co_await from.readable();
      count = pipe.fill(from);
    }
    total += co_await pipe.drain(to, count);
    is_bulk = !waits || count >= splice_pipe::least;
  }
  co_return total;
}

template <class Source, class Sink>
  requires requires(Source& from, Sink& to) { to.splice_from(from); }
task<std::uint64_t> splice_bulk(Source& from, Sink& to) {
  return to.splice_from(from);
}

}  // namespace detail

/// Writes all that `from` gives to `to`, and gives the count of bytes. Between sockets, bulk data
/// is spliced and not copied. It shuts neither down. Cancelling may lose what is on its way.
template <readable_stream Source, writable_stream Sink>
task<std::uint64_t> copy(Source& from, Sink& to) {
  std::uint64_t total = 0;
  while (buffer bytes = co_await rondo::receive(from)) {
    co_await to.write(bytes);
    total += bytes.size();
    if constexpr (requires { detail::splice_bulk(from, to); }) {
      if (std::exchange(bytes, {}).size() >= lowlevel::splice_pipe::least)
        total += co_await detail::splice_bulk(from, to);
    }
  }
  co_return total;
}

struct relay_totals {
  std::uint64_t first_to_second = 0;
  std::uint64_t second_to_first = 0;
};

namespace detail {

template <readable_stream Source, writable_stream Sink>
task<std::uint64_t> copy_and_shut_down(Source& from, Sink& to) {
  const std::uint64_t total = co_await rondo::copy(from, to);
  co_await to.shutdown();
  co_return total;
}

}  // namespace detail

/// Copies both ways until both have ended. The end of one direction is passed on as a half-close,
/// while the other goes on. A failure either way ends both.
template <stream First, stream Second>
task<relay_totals> relay(First& first, Second& second) {
  const auto totals = co_await when_all(detail::copy_and_shut_down(first, second),
                                        detail::copy_and_shut_down(second, first));
  co_return relay_totals{std::get<0>(totals), std::get<1>(totals)};
}

}  // namespace rondo
