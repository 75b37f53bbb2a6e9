#pragma once

#include <openssl/bio.h>
#include <openssl/ssl.h>

#include <cstddef>
#include <memory>
#include <new>
#include <rondo/base/buffer.hpp>
#include <rondo/base/bytes.hpp>
#include <rondo/tls/error.hpp>
#include <rondo/tls/settings.hpp>
#include <string>
#include <system_error>
#include <utility>

namespace rondo::tls::internal {

/// One TLS connection between two buffers. It does no I/O and never waits, so that whatever a task
/// was awaiting when it was cancelled, the connection's state is whole.
class engine {
 public:
  engine(std::shared_ptr<const settings> context, ssl_ptr connection)
      : context_(std::move(context)), ssl_(std::move(connection)) {
    BIO* const both_ways = ::BIO_new(buffer_method());
    require(both_ways != nullptr, "begin a TLS connection");
    ::BIO_set_data(both_ways, this);
    ::BIO_set_init(both_ways, 1);
    ::SSL_set_bio(native(), both_ways, both_ways);
  }
  engine(engine&&) = delete;
  ~engine() = default;

  [[nodiscard]] SSL* native() const noexcept { return ssl_.get(); }
  [[nodiscard]] const settings& context() const noexcept { return *context_; }
  /// For OpenSSL's callbacks.
  [[nodiscard]] static engine& of(const SSL* connection) noexcept {
    return *static_cast<engine*>(::BIO_get_data(::SSL_get_rbio(connection)));
  }

  /// Once there is one, the connection does nothing more.
  [[nodiscard]] std::error_code failure() const noexcept { return failure_; }
  /// Whether the peer's close_notify has come.
  [[nodiscard]] bool peer_finished() const noexcept { return peer_finished_; }

  void add_input(buffer bytes) { incoming_.append(std::move(bytes)); }
  [[nodiscard]] buffer take_output() noexcept {
    owes_answer_ = false;
    return std::move(outgoing_);
  }

  /// Whether reading has called for output, such as the refusal of a renegotiation.
  [[nodiscard]] bool owes_answer() const noexcept { return owes_answer_; }

  /// False if it needs input, or failed.
  [[nodiscard]] bool handshake() noexcept {
    ::ERR_clear_error();
    return succeeded(::SSL_do_handshake(native()));
  }

  [[nodiscard]] bool has_input() const noexcept {
    return !failure_ && !peer_finished_ && (!incoming_.empty() || ::SSL_pending(native()) > 0);
  }

  /// Gives the count of bytes, which is 0 if it needs input, has ended, or failed.
  [[nodiscard]] std::size_t decrypt(mutable_bytes into) noexcept {
    std::size_t total = 0;
    const std::size_t output_before = outgoing_.size();
    ::ERR_clear_error();
    while (total < into.size() && has_input()) {
      std::size_t count = 0;
      if (!succeeded(::SSL_read_ex(native(), into.data() + total, into.size() - total, &count)))
        break;
      total += count;
    }
    owes_answer_ = owes_answer_ || outgoing_.size() > output_before;
    // Answers must not pile up behind a peer that does not read.
    if (outgoing_.size() > buffer::receive_size)
      failure_ = make_error_code(std::errc::no_buffer_space);
    return total;
  }

  void encrypt(const_bytes bytes) noexcept {
    std::size_t count = 0;
    ::ERR_clear_error();
    if (!failure_ && !succeeded(::SSL_write_ex(native(), bytes.data(), bytes.size(), &count)))
      fail();
  }

  /// Adds close_notify to the output.
  void finish() noexcept {
    ::ERR_clear_error();
    if (!failure_ && ::SSL_shutdown(native()) < 0) fail();
  }

  /// What a client keeps this connection's sessions under.
  std::string session_key;

 private:
  bool succeeded(int result) noexcept {
    if (result > 0) return true;
    const int cause = ::SSL_get_error(native(), result);
    if (cause == SSL_ERROR_ZERO_RETURN)
      peer_finished_ = true;
    else if (cause != SSL_ERROR_WANT_READ)
      fail();
    return false;
  }

  void fail() noexcept {
    if (failure_) return;
    const bool unverified =
        ERR_GET_REASON(::ERR_peek_last_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
    failure_ = take_error();
    if (const long verdict = ::SSL_get_verify_result(native()); unverified && verdict != X509_V_OK)
      failure_ = {static_cast<int>(verdict), certificate_category()};
  }

  static engine& owner_of(BIO* bio) noexcept {
    ::BIO_clear_flags(bio, BIO_FLAGS_RWS | BIO_FLAGS_SHOULD_RETRY);
    return *static_cast<engine*>(::BIO_get_data(bio));
  }

  static int read_incoming(BIO* bio, char* into, std::size_t size, std::size_t* count) noexcept {
    buffer& incoming = owner_of(bio).incoming_;
    *count = incoming.view().copy(into, size);
    incoming.consume(*count);
    // An idle connection holds no block.
    if (incoming.empty()) incoming = {};
    if (*count == 0) BIO_set_retry_read(bio);
    return *count > 0 ? 1 : 0;
  }

  static int write_outgoing(BIO* bio, const char* bytes, std::size_t size,
                            std::size_t* count) noexcept {
    try {
      owner_of(bio).outgoing_.append({bytes, size});
    } catch (const std::bad_alloc&) {
      owner_of(bio).failure_ = make_error_code(std::errc::not_enough_memory);
      return 0;
    }
    *count = size;
    return 1;
  }

  static long control(BIO* /*bio*/, int command, long /*number*/, void* /*data*/) noexcept {
    return command == BIO_CTRL_FLUSH ? 1 : 0;
  }

  // It is never freed, since a connection may end while the program's statics are destroyed.
  static const BIO_METHOD* buffer_method() {
    static const BIO_METHOD* const method = [] {
      const int index = ::BIO_get_new_index();
      require(index != -1, "begin a TLS connection");
      BIO_METHOD* const made = ::BIO_meth_new(index | BIO_TYPE_SOURCE_SINK, "rondo");
      require(made != nullptr, "begin a TLS connection");
      ::BIO_meth_set_read_ex(made, read_incoming);
      ::BIO_meth_set_write_ex(made, write_outgoing);
      ::BIO_meth_set_ctrl(made, control);
      return made;
    }();
    return method;
  }

  std::shared_ptr<const settings> context_;
  buffer incoming_;
  buffer outgoing_;
  ssl_ptr ssl_;
  std::error_code failure_;
  bool peer_finished_ = false;
  bool owes_answer_ = false;
};

}  // namespace rondo::tls::internal
