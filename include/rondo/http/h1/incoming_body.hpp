#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <rondo/core/task.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/h1/body_decoder.hpp>
#include <rondo/http/h1/framing.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/io/read_buffer.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <string_view>

namespace rondo::http::internal {

/// A body that is decoded from a connection's input.
class incoming_body : public body_reader {
 public:
  using body_reader::discard_buffered;
  using body_reader::waits;

  [[nodiscard]] std::optional<std::uint64_t> length() const noexcept final {
    if (framing_.by != framing::kind::sized) return std::nullopt;
    return framing_.length;
  }

  [[nodiscard]] const headers_view trailers() const noexcept final { return decoder_.trailers(); }

 protected:
  incoming_body(lowlevel::read_buffer<any_stream>& input, framing body, std::size_t max_trailers,
                std::size_t max_body) noexcept
      : body_reader(max_body, body.by == framing::kind::sized && body.length == 0),
        input_(input),
        decoder_(body, max_trailers),
        framing_(body) {}
  ~incoming_body() = default;

  /// Fills the input. False if that took too long.
  virtual task<bool> await_input() = 0;

  /// The input is not touched after this.
  virtual void on_ended() {}

  [[nodiscard]] std::uint64_t announced() const noexcept final { return decoder_.announced(); }
  [[nodiscard]] bool was_irregular() const noexcept { return decoder_.was_irregular(); }
  [[nodiscard]] std::uint64_t decoded() const noexcept { return decoded_; }

  task<> await_more() final {
    if (input_.ended())
      co_return set_failure(input_.failure() ? input_.failure() : rondo::errc::unexpected_end);
    const bool in_time = co_await await_input();
    if (!in_time) set_failure(rondo::errc::timed_out);
  }

 private:
  std::size_t available() final {
    if (has_let_go_) return 0;
    take(0);
    if (failure()) return 0;
    if (input_.empty() && input_.ended() && !input_.failure()) decoder_.end_input();
    if (!decoder_.done()) return input_.size();
    set_ended();
    has_let_go_ = true;
    on_ended();
    return 0;
  }

  std::size_t splice_content(lowlevel::splice_pipe& pipe) final {
    if (announced() < lowlevel::splice_pipe::least || !input_.can_bypass()) return 0;
    auto* const socket = input_.source().target<tcp_stream>();
    const std::size_t count = socket != nullptr ? pipe.fill(*socket, announced()) : 0;
    decoder_.skip(count);
    decoded_ += count;
    available();
    return count;
  }

  std::string_view take(std::size_t most) final {
    std::string_view rest = input_.view();
    const std::string_view content = decoder_.decode(rest, most);
    input_.consume(input_.size() - rest.size());
    decoded_ += content.size();
    set_failure(decoder_.error());
    if (decoder_.done()) set_ended();
    return content;
  }

  lowlevel::read_buffer<any_stream>& input_;
  body_decoder decoder_;
  framing framing_;
  std::uint64_t decoded_ = 0;
  /// `on_ended` has been called.
  bool has_let_go_ = false;
};

}  // namespace rondo::http::internal
