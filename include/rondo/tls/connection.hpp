#pragma once

#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/error.hpp>
#include <rondo/base/unique_fd.hpp>
#include <rondo/core/as_result.hpp>
#include <rondo/core/job.hpp>
#include <rondo/core/task.hpp>
#include <rondo/core/yield.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/sync/mutex.hpp>
#include <rondo/time/timeout.hpp>
#include <rondo/tls/engine.hpp>
#include <string>
#include <system_error>
#include <utility>

namespace rondo::tls::internal {

// Peers leave and time out all the time, so none of that throws in here.
using lowlevel::fail_with;
using lowlevel::propagate;

/// Moves bytes between an engine and a stream. The handle and its operations share it, so that
/// destroying the handle is safe while they wait. After the handshake only writes touch the
/// stream's sending side, so that a cancelled read can never tear a record.
template <rondo::stream Next>
class connection {
 public:
  using pointer = std::shared_ptr<connection>;

  connection(Next lower, std::shared_ptr<const settings> context, ssl_ptr ssl, std::string peer)
      : next(std::move(lower)), tls(std::move(context), std::move(ssl)), peer_(std::move(peer)) {}

  /// Makes the handshake in the caller's task.
  static task<> establish(pointer self) {
    const result<> done = co_await self->negotiate_in_time();
    self->require(done.error(), "handshake with");
  }

  /// Makes it in a job, so that several tasks can wait for it and be cancelled.
  static task<> handshake(pointer self) {
    if (self->established) co_return;
    if (!self->handshake_) self->handshake_ = spawn(try_establish, self);
    const result<> ended = co_await propagate(as_result(*self->handshake_));
    if (self->handshake_exception_) std::rethrow_exception(self->handshake_exception_);
    if (self->established) co_return;
    co_await fail_with(
        self->error_for(ended ? self->handshake_failure_ : errc::closed, "handshake with"));
  }

  static task<std::size_t> read(pointer self, mutable_bytes into) {
    if (!self->established) co_await propagate(handshake(self));
    permit turn = self->reading_.try_lock();
    if (!turn) turn = co_await self->reading_.lock();
    std::size_t count = 0;
    while (count == 0 && !into.empty() && self->may_read()) {
      if (!self->tls.has_input()) {
        const auto cause = self->absorb(co_await propagate(as_result(rondo::receive(self->next))));
        if (cause) co_await fail_with(self->read_error(cause));
      }
      count = decrypt(self, into);
    }
    co_return count;
  }

  static task<buffer> receive(pointer self) {
    if (!self->established) co_await propagate(handshake(self));
    permit turn = self->reading_.try_lock();
    if (!turn) turn = co_await self->reading_.lock();
    buffer plain;
    while (plain.empty() && self->may_read()) {
      if (!self->tls.has_input()) {
        const auto cause = self->absorb(co_await propagate(as_result(rondo::receive(self->next))));
        if (cause) co_await fail_with(self->read_error(cause));
      }
      plain.commit(decrypt(self, plain.prepare(buffer::receive_size)));
      plain.shrink();
    }
    co_return plain;
  }

  static task<> write(pointer self, const_bytes bytes) {
    permit turn = self->writing_.try_lock();
    if (!turn) turn = co_await self->writing_.lock();
    if (!self->established) co_await handshake(self);
    self->require_writable("write to");
    if (self->finished_) self->require(make_error_code(std::errc::broken_pipe), "write to");
    while (!bytes.empty()) {
      const std::string_view slice = bytes.view().substr(0, slice_size);
      self->tls.encrypt(slice);
      self->require(self->tls.failure(), "write to");
      bytes.remove_prefix(slice.size());
      const buffer records = self->tls.take_output();
      // Records are numbered, so none can follow one that did not go out.
      self->torn_ = true;
      const result<> sent = co_await propagate(as_result(self->next.write(records)));
      if (!sent) co_await fail_with(self->error_for(sent.error(), "write to"));
    }
    self->torn_ = false;
  }

  static task<> shutdown(pointer self) {
    const permit turn = co_await self->writing_.lock();
    if (!self->established) co_await handshake(self);
    self->require_writable("shutdown to");
    if (!std::exchange(self->finished_, true)) {
      self->tls.finish();
      self->require(self->tls.failure(), "shutdown to");
      const buffer records = self->tls.take_output();
      self->torn_ = true;
      const result<> sent = co_await propagate(as_result(self->next.write(records)));
      if (!sent) co_await fail_with(self->error_for(sent.error(), "shutdown to"));
      self->torn_ = false;
    }
    // A peer that has closed on seeing close_notify makes this fail, to no harm.
    static_cast<void>(co_await as_result(self->next.shutdown()));
  }

  static task<bool> close_gracefully(pointer self, delay limit) {
    const closer at_the_end(*self);
    const result<> done = co_await as_result(with_timeout(limit, exchange_close_notify(self)));
    co_return done.has_value();
  }

  auto close() {
    open = false;
    if (handshake_) handshake_->cancel();
    if constexpr (requires { next.close(); }) return next.close();
  }

  void notify_and_close() {
    // A write of nothing refuses a forked child or another thread, before the engine is touched.
    static_cast<void>(next.try_write({}));
    if (open && established && !torn_ && !std::exchange(finished_, true)) {
      tls.finish();
      const buffer records = tls.take_output();
      if (!tls.failure()) static_cast<void>(next.try_write(records));
    }
    static_cast<void>(close());
  }

  Next next;
  engine tls;
  bool open = true;
  bool established = false;

 private:
  // With the overhead of its records, this fits a pooled block.
  static constexpr std::size_t slice_size = buffer::receive_size - 1024;

  class closer {
   public:
    explicit closer(connection& closed) noexcept : closed_(closed) {}
    closer(closer&&) = delete;
    ~closer() { static_cast<void>(closed_.close()); }

   private:
    connection& closed_;
  };

  // Nobody may be left to await this, so it keeps its failure.
  static task<> try_establish(pointer self) {
    try {
      const result<> done = co_await self->negotiate_in_time();
      self->handshake_failure_ = done.error();
    } catch (const cancelled&) {
      self->handshake_failure_ = errc::closed;
    } catch (...) {
      self->handshake_exception_ = std::current_exception();
    }
  }

  static std::size_t decrypt(const pointer& self, mutable_bytes into) {
    self->require(self->open ? std::error_code() : errc::closed, "read from");
    const std::size_t count = self->tls.decrypt(into);
    if (self->tls.owes_answer() && !std::exchange(self->answering_, true)) {
      try {
        spawn_background(send_answers, self);
      } catch (const std::bad_alloc&) {
        self->answering_ = false;
      }
    }
    return count;
  }

  // A task of its own, since the peer may be waiting for them, and a read may be cancelled.
  static task<> send_answers(pointer self) {
    try {
      const permit turn = co_await self->writing_.lock();
      while (self->open && !self->torn_ && !self->finished_ && self->tls.owes_answer()) {
        const buffer records = self->tls.take_output();
        self->torn_ = true;
        co_await self->next.write(records);
        self->torn_ = false;
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next write fails.
    }
    self->answering_ = false;
  }

  static task<> exchange_close_notify(pointer self) {
    co_await shutdown(self);
    buffer dropped = co_await receive(self);
    while (dropped) dropped = co_await receive(self);
  }

  task<result<>> negotiate_in_time() {
    const result<> done =
        co_await propagate(as_result(with_timeout(tls.context().handshake_timeout, negotiate())));
    established = done.has_value();
    co_return done;
  }

  task<> negotiate() {
    while (true) {
      // A step can take milliseconds of CPU, and hundreds of peers may ask for one at once.
      if (tls.has_input() || ::SSL_is_server(tls.native()) == 0) co_await propagate(low_priority());
      const bool done = tls.handshake();
      // All that is left then is session tickets. A client that writes and closes without reading
      // them would send a reset, and lose its own bytes, so they wait for the first write.
      if (done && ::SSL_is_server(tls.native()) == 1 &&
          ::SSL_version(tls.native()) == TLS1_3_VERSION)
        break;
      // After a failure this is the alert that tells the peer why.
      const buffer records = tls.take_output();
      result<> sent;
      if (records) sent = co_await propagate(as_result(next.write(records)));
      std::error_code cause = tls.failure() ? tls.failure() : sent.error();
      if (done && !cause) break;
      if (!cause && tls.peer_finished()) cause = errc::unexpected_end;
      if (!cause) cause = absorb(co_await propagate(as_result(rondo::receive(next))));
      if (cause) co_await fail_with(error(cause));
    }
  }

  // False at the end.
  [[nodiscard]] bool may_read() const {
    require(open ? tls.failure() : errc::closed, "read from");
    return !tls.peer_finished();
  }

  std::error_code absorb(result<buffer> received) {
    if (!received) return received.error();
    // Anyone on the path can end a TCP stream, so only close_notify counts as the end.
    if (received->empty()) return errc::unexpected_end;
    tls.add_input(std::move(*received));
    return {};
  }

  [[nodiscard]] error read_error(std::error_code cause) const {
    if (cause != errc::unexpected_end) return error_for(cause, "read from");
    return {cause, "TLS read from " + peer_ + ", truncated before close_notify"};
  }

  void require_writable(const char* verb) const {
    require(open ? tls.failure() : errc::closed, verb);
    if (torn_) require(errc::torn_write, verb);
  }

  void require(std::error_code code, const char* verb) const {
    if (code) throw error_for(code, verb);
  }

  [[nodiscard]] error error_for(std::error_code code, const char* verb) const {
    return {code, std::string("TLS ") + verb + ' ' + peer_};
  }

  std::string peer_;
  std::optional<job<>> handshake_;
  std::error_code handshake_failure_;
  /// What the handshake threw, if that was no `std::system_error`.
  std::exception_ptr handshake_exception_;
  mutex reading_;
  mutex writing_;
  bool torn_ = false;
  bool finished_ = false;
  bool answering_ = false;
};

}  // namespace rondo::tls::internal
