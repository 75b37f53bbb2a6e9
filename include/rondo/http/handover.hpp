#pragma once

#include <rondo/base/buffer.hpp>
#include <rondo/http/connection_info.hpp>
#include <rondo/http/saved_request.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <utility>

namespace rondo::http {

/// All that is left of a connection after `response::hand_over`. The server owns it, and closes the
/// stream once the response's function has ended.
class handover : public lowlevel::pooled {
 public:
  handover(handover&&) = delete;
  virtual ~handover() = default;

  [[nodiscard]] virtual any_stream& peer() noexcept = 0;
  [[nodiscard]] virtual connection_info& connection() noexcept = 0;

  /// A copy of the request, with its values and without its body. The first call makes it.
  [[nodiscard]] http::request& request() { return saved_.restore(connection()); }

  /// What the peer sent after its request.
  buffer unread;

 protected:
  handover(http::request& asked, buffer early) : unread(std::move(early)), saved_(asked) {}

 private:
  saved_request saved_;
};

}  // namespace rondo::http
