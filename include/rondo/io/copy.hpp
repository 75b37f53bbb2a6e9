#pragma once

#include <cstdint>
#include <rondo/base/buffer.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/sync/when_all.hpp>

namespace rondo {

/// Writes all that `from` gives to `to`, one buffer at a time, and gives the count of bytes.
/// It shuts neither down. Cancelling may lose the buffer that is on its way.
template <readable_stream Source, writable_stream Sink>
task<std::uint64_t> copy(Source& from, Sink& to) {
  std::uint64_t total = 0;
  while (const buffer bytes = co_await rondo::receive(from)) {
    co_await to.write(bytes);
    total += bytes.size();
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
