#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <rondo/base/buffer.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/http/headers.hpp>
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

  /// Appends part of a file.
  virtual task<> send_file(fs::file& from, std::uint64_t offset, std::uint64_t count) {
    for (const std::uint64_t end = offset + count; offset < end;) {
      if (room() == 0) co_await await_room();
      expect(0);
      buffer piece;
      const std::size_t most =
          std::min<std::uint64_t>({end - offset, room(), buffer::receive_size});
      const std::size_t size = co_await from.read_at({piece.prepare(most).data(), most}, offset);
      if (size == 0) throw error(rondo::errc::unexpected_end, "send a file as a body");
      piece.commit(size);
      append(piece.view());
      offset += size;
    }
  }

 protected:
  body_sink() noexcept = default;
  body_sink(body_sink&&) noexcept = default;
  ~body_sink() = default;
};

}  // namespace rondo::http
