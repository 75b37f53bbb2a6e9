#pragma once

#include <chrono>
#include <cstdint>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <rondo/base/small_function.hpp>
#include <string_view>

namespace rondo::sim {

struct link_options {
  /// A packet takes `latency`, and up to `jitter` more. Jitter reorders datagrams.
  duration latency = std::chrono::milliseconds(1);
  duration jitter = std::chrono::milliseconds(1);
  /// The chance that a packet is lost. TCP sends it again, 200 ms later.
  double loss = 0;
  /// The chance that a datagram arrives twice.
  double duplication = 0;
  /// The chance that a read gives only the first part of what has arrived.
  double split_reads = 0.25;
};

struct disk_options {
  /// A call takes `latency`, and up to `jitter` more.
  duration latency = std::chrono::microseconds(100);
  duration jitter = std::chrono::milliseconds(1);
  /// For the sizes of all files together. A write past it fails with `no_space_on_device`.
  std::uint64_t capacity = std::uint64_t{1} << 30;
};

struct options {
  /// `RONDO_SIM_SEED` takes its place.
  std::uint64_t seed = 1;
  /// A run that needs more virtual time than this fails.
  delay time_limit = std::chrono::hours(1);
  /// For every link and disk, until the world is told otherwise.
  link_options link{};
  disk_options disk{};
  /// Prints each event to stdout. So does setting `RONDO_SIM_TRACE`.
  bool trace = false;
  /// Gets each event as a line of text.
  small_function<std::string_view> on_event{};
};
static_assert(detail::option_struct<options>);

}  // namespace rondo::sim
