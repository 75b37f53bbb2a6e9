#pragma once

#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <chrono>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/base/clock.hpp>
#include <rondo/core/task.hpp>
#include <rondo/io/stream.hpp>
#include <rondo/lowlevel/operation.hpp>
#include <rondo/net/tcp_stream.hpp>
#include <rondo/tls/connection.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace rondo::tls {

namespace internal {
struct stream_maker;
}

/// TLS over another stream, which it owns; `tls::connect`, `tls::accept` and `tls::listener` make
/// one. One task may read while another writes. Buffers must outlive the await. Closing or
/// destroying it ends its waiters with `errc::closed`, if the stream below has a `close` that does.
template <rondo::stream Next = tcp_stream>
class stream : public lowlevel::ref_control<stream<Next>> {
  using connection = internal::connection<Next>;

 public:
  stream() noexcept = default;
  stream(stream&&) noexcept = default;
  stream& operator=(stream other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~stream() {
    try {
      if (is_open()) static_cast<void>(close());
    } catch (const usage_error&) {  // NOLINT(bugprone-empty-catch): a forked child just lets go.
    }
  }

  /// Waits for the handshake of a stream from a `tls::listener`, as its first read or write also
  /// does. Cancelling leaves the handshake running.
  task<> handshake() { return connection::handshake(state()); }
  [[nodiscard]] bool is_established() const { return state()->established; }

  /// Reads up to `into.size()` bytes; 0 means that the peer has sent close_notify. An end without
  /// that fails with `errc::unexpected_end`. Cancelling loses no bytes.
  task<std::size_t> read(mutable_bytes into) { return connection::read(state(), into); }

  /// The same in a pooled `buffer`, of which it holds none while it waits.
  task<buffer> receive() { return connection::receive(state()); }

  /// Writes all of `bytes`. Concurrent writes go out whole, in await order. One that is cancelled
  /// after its turn has come fails all later writes with `errc::torn_write`.
  task<> write(const_bytes bytes) { return connection::write(state(), bytes); }

  /// Sends close_notify, after the earlier writes. It can still read.
  task<> shutdown() { return connection::shutdown(state()); }

  /// Closes at once, as the stream below does. Unless `shutdown` came first, the peer sees a
  /// truncated stream.
  auto close() { return state()->close(); }

  /// Closes at once too, but first sends close_notify if the socket has room for it and no write
  /// is unfinished.
  void notify_and_close()
    requires requires(Next& below) { below.try_write(const_bytes()); }
  {
    state()->notify_and_close();
  }

  /// Shuts down, discards input until the peer's close_notify or for `limit`, and closes, however
  /// that went. True if the peer answered.
  task<bool> close_gracefully(delay limit = std::chrono::seconds(2)) {
    return connection::close_gracefully(state(), limit);
  }

  [[nodiscard]] bool is_open() const noexcept { return state_ && state_->open; }

  /// Whether it holds something for the next read that the stream below no longer shows: bytes, the
  /// peer's close_notify, or a failure.
  [[nodiscard]] bool has_buffered_input() const {
    const internal::engine& tls = state()->tls;
    return tls.has_input() || tls.peer_finished() || tls.failure();
  }

  /// Whether it, or the stream below, holds something for the next read.
  [[nodiscard]] bool has_input() const {
    if constexpr (requires { next_layer().has_input(); })
      if (next_layer().has_input()) return true;
    return has_buffered_input();
  }

  /// Whether waiting on it keeps the loop alive.
  [[nodiscard]] bool has_ref() const
    requires lowlevel::has_ref_members<Next>
  {
    return next_layer().has_ref();
  }

  /// For its addresses and options, and not to read or write.
  [[nodiscard]] Next& next_layer() const { return state()->next; }
  [[nodiscard]] SSL* native_handle() const { return state()->tls.native(); }

  [[nodiscard]] tls::version version() const {
    return static_cast<tls::version>(::SSL_version(native_handle()));
  }

  /// Whether the handshake resumed an earlier session, in place of checking certificates.
  [[nodiscard]] bool is_resumed() const { return ::SSL_session_reused(native_handle()) == 1; }

  /// The protocol that was agreed; empty for none.
  [[nodiscard]] std::string_view alpn() const {
    const unsigned char* name = nullptr;
    unsigned size = 0;
    ::SSL_get0_alpn_selected(native_handle(), &name, &size);
    return {reinterpret_cast<const char*>(name), size};
  }

  /// The host that the client asked for; empty for none.
  [[nodiscard]] std::string_view server_name() const {
    const char* const name = ::SSL_get_servername(native_handle(), TLSEXT_NAMETYPE_host_name);
    return name != nullptr ? name : "";
  }

  /// The subject of the peer's certificate, such as `CN=alice`, if it sent one that was verified.
  [[nodiscard]] std::optional<std::string> peer_subject() const {
    const X509* const peer = ::SSL_get0_peer_certificate(native_handle());
    if (peer == nullptr || ::SSL_get_verify_result(native_handle()) != X509_V_OK)
      return std::nullopt;
    const internal::bio_ptr text(::BIO_new(::BIO_s_mem()));
    internal::require(text && ::X509_NAME_print_ex(text.get(), ::X509_get_subject_name(peer), 0,
                                                   XN_FLAG_RFC2253) >= 0,
                      "read a certificate's subject");
    char* data = nullptr;
    const auto size = static_cast<std::size_t>(BIO_get_mem_data(text.get(), &data));
    return std::string(std::string_view(data, size));
  }

 private:
  friend internal::stream_maker;
  friend lowlevel::ref_control<stream>;

  explicit stream(std::shared_ptr<connection> state) noexcept : state_(std::move(state)) {}

  void set_ref(bool keeps_alive) { keeps_alive ? next_layer().ref() : next_layer().unref(); }

  [[nodiscard]] const std::shared_ptr<connection>& state() const {
    if (!state_) throw usage_error("rondo: a TLS stream was used while empty, or after a move");
    return state_;
  }

  std::shared_ptr<connection> state_;
};

namespace internal {

struct stream_maker {
  /// Gives a stream whose handshake has not begun.
  template <rondo::stream Next>
  static stream<Next> make(Next lower, std::shared_ptr<const settings> context, ssl_ptr ssl,
                           std::string peer) {
    return stream<Next>(std::make_shared<connection<Next>>(std::move(lower), std::move(context),
                                                           std::move(ssl), std::move(peer)));
  }

  template <rondo::stream Next>
  static task<stream<Next>> establish(stream<Next> fresh) {
    co_await connection<Next>::establish(fresh.state_);
    co_return std::move(fresh);
  }
};

}  // namespace internal
}  // namespace rondo::tls
