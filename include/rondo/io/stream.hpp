#pragma once

#include <cstddef>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/core/awaitable.hpp>
#include <rondo/core/task.hpp>
#include <utility>

namespace rondo {

/// `read` gives the count of bytes, 0 at the end, and loses none when it is cancelled.
template <class S>
concept readable_stream = requires(S& source, mutable_bytes into) {
  { source.read(into) } -> awaitable_of<std::size_t>;
};

/// `write` writes everything; `shutdown` says that nothing more will be written.
template <class S>
concept writable_stream = requires(S& sink, const_bytes bytes) {
  { sink.write(bytes) } -> awaitable_of<void>;
  { sink.shutdown() } -> awaitable_of<void>;
};

/// Sockets, pipes, files and TLS streams are all this.
template <class S>
concept stream = readable_stream<S> && writable_stream<S>;

namespace detail {

// g++ 12 warns about a coroutine frame that names a user's local type, if a virtual call made it.
#ifndef __clang__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
#endif
template <awaitable_of<std::size_t> Read>
task<buffer> finish_read(buffer received, Read read) {
  const std::size_t count = co_await read;
  received.commit(count);
  received.shrink();
  co_return received;
}
#ifndef __clang__
#pragma GCC diagnostic pop
#endif

// The read is made at once, as a stream's own `receive` would be, so the task does not borrow
// `source`.
template <readable_stream S>
task<buffer> receive_by_reading(S& source) {
  buffer received;
  auto read = source.read(received.prepare(buffer::receive_size));
  return finish_read(std::move(received), std::move(read));
}

}  // namespace detail

/// What lies under all the layers, such as TLS, of a stream or a listener.
template <class Layered>
[[nodiscard]] auto& lowest_layer(Layered& layered) {
  if constexpr (requires { layered.next_layer(); })
    return rondo::lowest_layer(layered.next_layer());
  else
    return layered;
}

/// Gives the next bytes of any stream in a `buffer`, empty at the end. It uses the stream's own
/// `receive` if there is one.
template <readable_stream S>
[[nodiscard]] awaitable_of<buffer> auto receive(S& source) {
  if constexpr (requires { source.receive(); })
    return source.receive();
  else
    return detail::receive_by_reading(source);
}

}  // namespace rondo
