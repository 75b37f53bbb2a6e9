#pragma once

#include <cstddef>
#include <memory>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/h1/client_connection.hpp>
#include <rondo/http/tunnel.hpp>
#include <rondo/io/any_stream.hpp>
#include <utility>

namespace rondo::http::internal {

/// A client's connection that has left HTTP: a `tunnel` that owns what it runs over.
class upgraded_stream {
 public:
  explicit upgraded_stream(connection_ptr connection)
      : connection_(std::move(connection)),
        tunnel_(std::make_unique<tunnel>(connection_->input())) {}

  task<std::size_t> read(mutable_bytes into) { return tunnel_->read(into); }
  task<buffer> receive() { return tunnel_->receive(); }
  task<> write(const_bytes bytes) { return tunnel_->write(bytes); }
  task<> shutdown() { return tunnel_->shutdown(); }

  [[nodiscard]] std::size_t try_write(const_bytes bytes) { return next_layer().try_write(bytes); }
  [[nodiscard]] bool has_input() const {
    return !connection_->input().empty() || !connection_->is_quiet();
  }

  void notify_and_close() { next_layer().notify_and_close(); }

  [[nodiscard]] bool has_ref() const { return next_layer().has_ref(); }
  void ref() { next_layer().ref(); }
  void unref() { next_layer().unref(); }

  [[nodiscard]] any_stream& next_layer() const noexcept { return connection_->stream(); }

 private:
  connection_ptr connection_;
  std::unique_ptr<tunnel> tunnel_;
};

}  // namespace rondo::http::internal
