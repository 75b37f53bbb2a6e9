#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/body_sink.hpp>
#include <rondo/http/declared_length.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <string>
#include <string_view>

namespace rondo::http::internal {

/// Lets one task read the body that another writes. It holds up to 64 KiB.
class body_pipe final : public body_sink, public body_reader {
 public:
  using body_reader::waits;

  /// The writer is held to `length`, if there is one.
  explicit body_pipe(std::optional<std::uint64_t> length) noexcept
      : body_reader(default_max_body, false), meter_("response", length) {}

  [[nodiscard]] std::optional<std::uint64_t> length() const noexcept override {
    return meter_.length();
  }
  [[nodiscard]] const headers_view trailers() const noexcept override { return trailers_; }

  /// Whether the writer has ended the body.
  [[nodiscard]] bool is_written() const noexcept { return is_written_; }

 private:
  void append(std::string_view content) override {
    bytes_.append(content);
    meter_.add(content.size());
    changed_.notify();
  }

  [[nodiscard]] std::size_t room() const noexcept override {
    return buffer::receive_size - bytes_.size();
  }

  task<> await_room() override {
    while (room() == 0) co_await changed_.wait("wait for a body's transform to read");
  }

  void expect(std::uint64_t count) const override { meter_.require_room(count); }

  void end(headers_view trailers) override {
    meter_.require_full();
    trailers_ = headers(trailers);
    is_written_ = true;
    changed_.notify();
  }

  std::size_t available() override {
    if (!bytes_.empty()) return bytes_.size();
    // A stream that is idle holds no buffer.
    bytes_ = {};
    if (is_written_) set_ended();
    return 0;
  }

  std::string_view take(std::size_t most) override {
    const std::string_view taken = bytes_.view().substr(0, most);
    bytes_.consume(taken.size());
    changed_.notify();
    return taken;
  }

  task<> await_more() override { co_await changed_.wait("wait for a body's producer to write"); }
  [[nodiscard]] std::uint64_t announced() const noexcept override { return bytes_.size(); }
  [[nodiscard]] std::string describe() const override { return "read a body to transform it"; }
  [[nodiscard]] bool is_request() const noexcept override { return false; }

  length_meter meter_;
  buffer bytes_;
  headers trailers_;
  lowlevel::notifier changed_;
  bool is_written_ = false;
};

}  // namespace rondo::http::internal
