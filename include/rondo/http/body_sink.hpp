#pragma once

#include <cstddef>
#include <cstdint>
#include <rondo/core/task.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <string_view>

namespace rondo::http {

/// Where a `body_writer` puts a body: a connection, a test's string, or a filter in front of
/// another writer. The writer calls it from one task at a time.
class body_sink {
 public:
  /// Takes the next bytes, no more than `room`.
  virtual void append(std::string_view content) = 0;

  /// For backpressure: how much `append` may take now, and a wait until that is not 0.
  [[nodiscard]] virtual std::size_t room() const noexcept { return SIZE_MAX; }
  virtual task<> await_room() { co_return; }

  /// Throws if it will not take `count` more bytes, before any of them is appended.
  virtual void expect(std::uint64_t /*count*/) const {}

  virtual void end(headers_view /*trailers*/) {}

  /// Writes `count` bytes of content from `offset` straight to the stream, and gives their count.
  using direct_writer =
      lowlevel::callable<task<std::uint64_t>, std::uint64_t /*offset*/, std::uint64_t /*count*/>;

  /// The stream, if content goes to it unchanged; or else null.
  [[nodiscard]] virtual any_stream* direct_stream() const noexcept { return nullptr; }

  /// If there is one: has `write` append `count` bytes, a slice at a time, with no copy.
  virtual task<> append_direct(direct_writer& /*write*/, std::uint64_t /*count*/) { co_return; }

 protected:
  body_sink() noexcept = default;
  body_sink(body_sink&&) noexcept = default;
  ~body_sink() = default;
};

}  // namespace rondo::http
