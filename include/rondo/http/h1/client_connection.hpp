#pragma once

#include <memory>
#include <rondo/base/clock.hpp>
#include <rondo/base/error.hpp>
#include <rondo/http/h1/body_encoder.hpp>
#include <rondo/http/h1/incoming_body.hpp>
#include <rondo/http/socket_options.hpp>
#include <rondo/io/any_stream.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <utility>

namespace rondo::http::internal {

/// The client's side of a connection. A write goes on in the background, between the awaits of a
/// response, and ends when this is destroyed.
class client_connection {
 public:
  client_connection(any_stream stream, delay write_timeout)
      : state_(std::make_shared<state>(std::move(stream), write_timeout)) {
    state_->output.set_owner(state_);
    if (auto* const socket = state_->stream.layer<tcp_stream>()) report_room_early(*socket);
  }
  client_connection(client_connection&&) = delete;

  ~client_connection() {
    try {
      state_->output.fail(rondo::errc::closed);
      // RFC 9112 9.8.
      state_->stream.notify_and_close();
    } catch (const usage_error&) {  // NOLINT(bugprone-empty-catch): a forked child just lets go.
    }
  }

  [[nodiscard]] any_stream& stream() noexcept { return state_->stream; }
  [[nodiscard]] lowlevel::read_buffer<any_stream>& input() noexcept { return state_->input; }
  [[nodiscard]] lowlevel::write_queue<any_stream>& output() noexcept { return state_->output; }

  /// False if the server has closed it, or sent something, since the last response.
  [[nodiscard]] bool is_quiet() const { return !state_->stream.has_input(); }

 private:
  struct state {
    state(any_stream connected, delay write_timeout)
        : stream(std::move(connected)), output(stream, write_timeout) {}

    any_stream stream;
    lowlevel::read_buffer<any_stream> input{stream};
    lowlevel::write_queue<any_stream> output;
  };

  std::shared_ptr<state> state_;
};

using connection_ptr = std::unique_ptr<client_connection>;

}  // namespace rondo::http::internal
