#pragma once

#include <algorithm>
#include <cstdint>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/core/task.hpp>
#include <rondo/fs/file.hpp>
#include <rondo/http/framing.hpp>
#include <rondo/http/headers.hpp>
#include <rondo/http/outbox.hpp>
#include <rondo/sync/mutex.hpp>
#include <rondo/sync/wait_scope.hpp>
#include <string_view>
#include <utility>

namespace rondo::http {

/// The body of a response that is going out, as a writable stream. What is written is sent as soon
/// as the writing task suspends. Once the client has gone, writes fail.
class body_writer {
 public:
  body_writer(internal::outbox& output, framing body, wait_scope& waits)
      : output_(output), waits_(waits), framing_(body) {}
  body_writer(body_writer&&) = delete;
  ~body_writer() = default;

  /// Waits while the client is behind. Concurrent writes go out whole, in await order. One that is
  /// cancelled part-way fails all later writes with `rondo::errc::torn_write`.
  task<> write(const_bytes bytes) {
    if (turn_.is_locked() || bytes.size() > output_.room()) {
      co_await waits_.guard(write_in_turn(bytes));
    } else {
      admit(bytes.size());
      append(bytes.view());
    }
  }

  /// Writes `count` bytes of a file from `offset`, without a copy where the stream allows. A file
  /// that ends first fails the connection.
  task<> send_file(fs::file& from, std::uint64_t offset, std::uint64_t count) {
    return waits_.guard_task(send_file_in_turn(from, offset, count));
  }

  /// Ends the body, after earlier writes. Returning from the producer does so too.
  task<> shutdown() { return waits_.guard_task(end_in_turn()); }

  /// Sent at the end of a chunked body, and otherwise dropped.
  [[nodiscard]] headers& trailers() noexcept { return trailers_; }

 private:
  void append(std::string_view slice) {
    if (!slice.empty()) output_.append_content(slice, chunked());
    written_ += slice.size();
  }

  task<> write_in_turn(const_bytes bytes) {
    const permit turn = co_await turn_.lock();
    admit(bytes.size());
    while (!bytes.empty()) {
      if (output_.room() == 0) co_await output_.await_room();
      require_client();
      const std::string_view slice = bytes.view().substr(0, output_.room());
      append(slice);
      bytes.remove_prefix(slice.size());
      torn_ = !bytes.empty();
    }
  }

  task<> send_file_in_turn(fs::file& from, std::uint64_t offset, std::uint64_t count) {
    // Each slice has the whole write timeout.
    constexpr std::uint64_t slice_size = std::uint64_t{256} * 1024;
    const permit turn = co_await turn_.lock();
    admit(count);
    if (count == 0) co_return;
    torn_ = true;
    if (chunked()) output_.append(internal::numeral(count, 16), internal::crlf);
    for (std::uint64_t sent = 0; sent < count; sent += slice_size) {
      co_await output_.send_file(from, offset + sent, std::min(count - sent, slice_size));
      require_client();
    }
    if (chunked()) output_.append(internal::crlf);
    written_ += count;
    torn_ = false;
  }

  task<> end_in_turn() {
    const permit turn = co_await turn_.lock();
    if (ended_) co_return;
    admit(0);
    if (sized() && written_ < framing_.length)
      throw internal::length_mismatch("response", "less", framing_.length);
    if (chunked()) output_.append_last_chunk(trailers_);
    ended_ = true;
  }

  [[nodiscard]] bool chunked() const noexcept { return framing_.by == framing::kind::chunked; }
  [[nodiscard]] bool sized() const noexcept { return framing_.by == framing::kind::sized; }

  void require_client() const {
    if (output_.failure()) throw error(output_.failure(), "write a response body");
  }

  void admit(std::uint64_t count) const {
    require_client();
    if (torn_) throw error(rondo::errc::torn_write, "write a response body");
    if (ended_) throw usage_error("rondo: a response body was written after its end");
    if (sized() && count > framing_.length - written_)
      throw internal::length_mismatch("response", "more", framing_.length);
  }

  internal::outbox& output_;
  wait_scope& waits_;
  framing framing_;
  std::uint64_t written_ = 0;
  headers trailers_;
  mutex turn_;
  bool torn_ = false;
  bool ended_ = false;
};

}  // namespace rondo::http
