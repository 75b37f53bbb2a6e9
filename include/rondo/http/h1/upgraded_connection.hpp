#pragma once

#include <rondo/http/handover.hpp>
#include <rondo/http/request.hpp>
#include <rondo/http/response.hpp>
#include <rondo/http/server/service.hpp>
#include <rondo/io/any_stream.hpp>
#include <utility>

namespace rondo::http::internal {

/// What takes a `session`'s place after `response::hand_over`.
class upgraded_connection final : public handover {
 public:
  upgraded_connection(any_stream stream, buffer early, service& shared, http::request& asked,
                      response& reply)
      : handover(asked, std::move(early)),
        stream_(std::move(stream)),
        info_(stream_, shared),
        running_(reply.make_successor(*this)) {}

  [[nodiscard]] any_stream& peer() noexcept override { return stream_; }
  [[nodiscard]] connection_info& connection() noexcept override { return info_; }
  [[nodiscard]] lowlevel::operation& running() noexcept { return running_; }

  /// Kept if the request has values, since those may be views of it.
  buffer original_head;

 private:
  any_stream stream_;
  served_connection info_;
  response::successor running_;
};

}  // namespace rondo::http::internal
