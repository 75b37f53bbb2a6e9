#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <rondo/base/buffer.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/async_invoke.hpp>
#include <rondo/core/task.hpp>
#include <rondo/core/yield.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/fs/send_file.hpp>
#include <rondo/http/body_sink.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/net/unix_stream.hpp>

// Part of a file as part of a body.

namespace rondo::http::internal {

inline task<> append_by_copying(body_sink& sink, fs::file& from, std::uint64_t offset,
                                std::uint64_t count) {
  for (const std::uint64_t end = offset + count; offset < end;) {
    // The sink first passes on what it has, or every other piece would be a scrap.
    co_await next_tick();
    if (sink.room() == 0) co_await sink.await_room();
    sink.expect(0);
    buffer piece;
    const std::size_t most =
        std::min<std::uint64_t>({end - offset, sink.room(), buffer::receive_size});
    const std::size_t size = co_await from.read_at({piece.prepare(most).data(), most}, offset);
    if (size == 0) throw error(rondo::errc::unexpected_end, "send a file as a body");
    piece.commit(size);
    sink.append(piece.view());
    offset += size;
  }
}

/// Null unless `stream` is a `Socket`.
template <rondo::stream Socket>
body_sink::direct_writer::pointer file_writer_for(const any_stream* stream, fs::file& from,
                                                  std::uint64_t start) {
  Socket* const socket = stream != nullptr ? stream->target<Socket>() : nullptr;
  if (socket == nullptr) return nullptr;
  return body_sink::direct_writer::make(
      [socket, &from, start](std::uint64_t offset, std::uint64_t count) {
        return lowlevel::to_task(rondo::send_file(*socket, from, start + offset, count));
      });
}

inline task<> append_file(body_sink& sink, fs::file& from, std::uint64_t offset,
                          std::uint64_t count) {
  auto write = file_writer_for<tcp_stream>(sink.direct_stream(), from, offset);
  if (!write) write = file_writer_for<unix_stream>(sink.direct_stream(), from, offset);
  task<> appending =
      write ? sink.append_direct(*write, count) : append_by_copying(sink, from, offset, count);
  co_await appending;
}

}  // namespace rondo::http::internal
