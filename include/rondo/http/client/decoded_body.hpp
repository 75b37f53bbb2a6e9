#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/task.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/content_coding.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::http::internal {

/// A response's body without its content coding. It decodes only as fast as it is read, so a small
/// body that expands without end takes no more memory than any other.
template <class = void>
class decoded_body final : public body_reader {
 public:
  using body_reader::waits;

  /// `subject` is the request, for errors.
  decoded_body(body_reader& encoded, const content_coding& coding, std::string subject)
      : body_reader(encoded.max_body(), false),
        encoded_(encoded),
        decoder_(coding.make_decoder()),
        subject_(std::move(subject)) {}

  [[nodiscard]] std::optional<std::uint64_t> length() const noexcept override {
    return std::nullopt;
  }
  [[nodiscard]] const headers_view trailers() const noexcept override {
    return encoded_.trailers();
  }

 private:
  std::size_t available() override { return output_.size(); }

  std::string_view take(std::size_t most) override {
    const std::string_view taken = output_.view().substr(0, most);
    output_.consume(taken.size());
    return taken;
  }

  task<> await_more() override {
    const std::size_t before = input_.size();
    if (!decoder_->decode(input_, output_)) {
      output_ = {};
      co_return set_failure(errc::bad_encoding);
    }
    if (!output_.empty() || input_.size() < before) co_return;
    output_ = {};
    result<buffer> more = co_await as_result(encoded_.receive());
    if (!more && !encoded_.failure()) throw error(more.error(), describe());
    if (!more)
      set_failure(more.error());
    else if (!more->empty())
      input_.append(std::move(*more));
    else
      decoder_->is_complete() ? set_ended() : set_failure(errc::bad_encoding);
  }

  [[nodiscard]] std::uint64_t announced() const noexcept override { return output_.size(); }
  [[nodiscard]] std::string describe() const override { return "read the body of " + subject_; }
  [[nodiscard]] bool is_request() const noexcept override { return false; }

  body_reader& encoded_;
  std::unique_ptr<content_decoder> decoder_;
  std::string subject_;
  buffer input_;
  buffer output_;
};

}  // namespace rondo::http::internal
