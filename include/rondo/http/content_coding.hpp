#pragma once

#include <memory>
#include <rondo/base/buffer.hpp>
#include <string_view>

namespace rondo::http {

/// Takes a content coding off one body. It does no I/O.
class content_decoder {
 public:
  content_decoder() noexcept = default;
  content_decoder(content_decoder&&) = delete;
  virtual ~content_decoder() = default;

  /// Consumes some of `input`, and adds at most 64 KiB to `output`. If it does neither, it needs
  /// more input. False if that is malformed.
  [[nodiscard]] virtual bool decode(buffer& input, buffer& output) = 0;

  /// Whether the input may end here.
  [[nodiscard]] virtual bool is_complete() const noexcept = 0;
};

/// A coding that a client asks for and decodes, such as `http::gzip`.
struct content_coding {
  /// As in Content-Encoding; empty for none.
  std::string_view name{};
  std::unique_ptr<content_decoder> (*make_decoder)() = nullptr;
};

}  // namespace rondo::http
