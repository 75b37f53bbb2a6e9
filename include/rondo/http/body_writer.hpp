#pragma once

#include <cstdint>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/http/body_reader.hpp>
#include <rondo/http/body_sink.hpp>
#include <rondo/http/file_body.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/request.hpp>
#include <rondo/io/splice_pipe.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/sync/finally.hpp>
#include <rondo/sync/mutex.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <string_view>

namespace rondo::http {

/// The body of a response that is going out, as a writable stream. What is written is sent as soon
/// as the writing task suspends. Once the client has gone, writes fail.
class body_writer {
 public:
  body_writer(body_writer&&) = delete;
  ~body_writer() = default;

  /// Waits while the client is behind. Concurrent writes go out whole, in await order. One that is
  /// cancelled part-way fails all later writes with `rondo::errc::torn_write`.
  task<> write(const_bytes bytes) {
    if (turn_.is_locked() || bytes.size() > sink_.room()) {
      co_await waits_.guard(write_in_turn(bytes));
    } else {
      expect(bytes.size());
      sink_.append(bytes.view());
    }
  }

  /// Writes `count` bytes of a file from `offset`, without a copy where the stream allows. A file
  /// that ends first fails the connection.
  task<> send_file(fs::file& from, std::uint64_t offset, std::uint64_t count) {
    return waits_.guard_task(send_file_in_turn(from, offset, count));
  }

  /// Passes on as much of `from` as has arrived, without a copy, and gives the count. It never
  /// waits
  /// for input, and gives 0 unless both are on plain TCP and there is much to pass on. `copy` calls
  /// it between its reads.
  task<std::uint64_t> splice_from(body_reader& from) {
    return waits_.guard_task(splice_in_turn(from));
  }

  /// Ends the body, after earlier writes. Returning from the producer does so too.
  task<> shutdown() { return waits_.guard_task(end_in_turn()); }

  /// Sent at the end of a chunked body, and otherwise dropped.
  [[nodiscard]] headers& trailers() noexcept { return trailers_; }

  /// Whether a write has stopped part-way, or is part-way now.
  [[nodiscard]] bool is_torn() const noexcept { return torn_; }

  /// The request that this body answers.
  [[nodiscard]] http::request& request() const noexcept { return request_; }

  using producer_function = lowlevel::callable<task<>, body_writer&>;

  /// Runs `producer` with a writer for `sink`, and ends the body.
  static task<> run(body_sink& sink, http::request& asked, producer_function& producer) {
    body_writer writer(sink, asked);
    // Tasks that the producer spawned may still be waiting on the writer.
    co_await finally(writer.produce(producer), writer.waits_.join());
  }

 private:
  body_writer(body_sink& sink, http::request& asked) : sink_(sink), request_(asked) {}

  task<> produce(producer_function& producer) {
    co_await producer(*this);
    co_await shutdown();
  }

  task<> write_in_turn(const_bytes bytes) {
    const permit turn = co_await turn_.lock();
    expect(bytes.size());
    while (!bytes.empty()) {
      if (sink_.room() == 0) co_await sink_.await_room();
      sink_.expect(0);
      const std::string_view slice = bytes.view().substr(0, sink_.room());
      sink_.append(slice);
      bytes.remove_prefix(slice.size());
      torn_ = !bytes.empty();
    }
  }

  task<> send_file_in_turn(fs::file& from, std::uint64_t offset, std::uint64_t count) {
    const permit turn = co_await turn_.lock();
    expect(count);
    if (count == 0) co_return;
    torn_ = true;
    co_await internal::append_file(sink_, from, offset, count);
    torn_ = false;
  }

  task<std::uint64_t> splice_in_turn(body_reader& from) {
    const permit turn = co_await turn_.lock();
    const any_stream* const stream = sink_.direct_stream();
    auto* const socket = stream != nullptr ? stream->target<tcp_stream>() : nullptr;
    if (socket == nullptr) co_return 0;
    lowlevel::splice_pipe pipe;
    const auto drain =
        body_sink::direct_writer::make([&](std::uint64_t /*offset*/, std::uint64_t count) {
          return lowlevel::to_task(pipe.drain(*socket, count));
        });
    expect(0);
    std::uint64_t total = 0;
    while (const std::size_t count = from.splice_into(pipe)) {
      expect(count);
      torn_ = true;
      co_await sink_.append_direct(*drain, count);
      torn_ = false;
      total += count;
    }
    co_return total;
  }

  task<> end_in_turn() {
    const permit turn = co_await turn_.lock();
    if (ended_) co_return;
    expect(0);
    sink_.end(trailers_);
    ended_ = true;
  }

  void expect(std::uint64_t count) const {
    sink_.expect(0);
    if (torn_) throw error(rondo::errc::torn_write, "write a response body");
    if (ended_) throw usage_error("rondo: a response body was written after its end");
    sink_.expect(count);
  }

  body_sink& sink_;
  http::request& request_;
  wait_scope waits_;
  headers trailers_;
  mutex turn_;
  bool torn_ = false;
  bool ended_ = false;
};

}  // namespace rondo::http
