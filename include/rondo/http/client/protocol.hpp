#pragma once

#include <memory>
#include <rondo/core/task.hpp>

namespace rondo::http {

class client_request;

namespace internal {

template <class>
class client_exchange;
template <class>
class connection_pool;

/// One client's connections in another version of HTTP.
class multiplexer {
 public:
  multiplexer() noexcept = default;
  multiplexer(multiplexer&&) = delete;
  virtual ~multiplexer() = default;

  /// Sends `asked`, moving from it, and waits for the final head. Null, with `asked` as it was, if
  /// it has to go by HTTP/1.1.
  virtual task<std::shared_ptr<client_exchange<void>>> perform(
      std::shared_ptr<connection_pool<void>> pool, client_request& asked) = 0;
};

}  // namespace internal

/// A version of HTTP for a client to use where it can, such as `http2::negotiated`.
struct client_protocol {
  std::unique_ptr<internal::multiplexer> (*make)() = nullptr;
};

}  // namespace rondo::http
