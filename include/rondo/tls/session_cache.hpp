#pragma once

#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <algorithm>
#include <cstddef>
#include <ctime>
#include <deque>
#include <iterator>
#include <mutex>
#include <new>
#include <rondo/tls/error.hpp>
#include <string>
#include <utility>

namespace rondo::tls::internal {

/// A handshake failed after offering a session. The next with that server will offer none.
class [[gnu::visibility("default")]] refused_session : public error {
 public:
  explicit refused_session(const error& cause) : error(cause) {}
};

/// The sessions that a client may resume, which spares both sides the certificates. Any thread may
/// use it.
class session_cache {
 public:
  /// Has `connection` offer the newest session with `server`. False if there is none.
  bool offer(const std::string& server, SSL* connection) {
    const std::scoped_lock lock(guard_);
    const auto found =
        std::ranges::find(entries_.rbegin(), entries_.rend(), server, &entry::server);
    if (found == entries_.rend() || !found->session) return false;
    const bool is_usable = is_current(found->session.get());
    if (is_usable) ::SSL_set_session(connection, copy_of(found->session.get()).get());
    // A TLS 1.3 ticket that is used twice lets an observer link the connections (RFC 8446 C.4).
    if (!is_usable || ::SSL_SESSION_get_protocol_version(found->session.get()) >= TLS1_3_VERSION)
      entries_.erase(std::next(found).base());
    return is_usable;
  }

  /// For a server that fails a handshake where it should have declined the session, as OpenSSL does
  /// if it asks for certificates and has no session id context.
  void stop_offering(const std::string& server) {
    const std::scoped_lock lock(guard_);
    std::erase_if(entries_, [&server](const entry& each) { return each.server == server; });
    entries_.push_back({server, nullptr});
    if (entries_.size() > max_entries) entries_.pop_front();
  }

  void keep(const std::string& server, SSL_SESSION* session) noexcept {
    try {
      entry added{server, copy_of(session)};
      if (!added.session) return;
      const std::scoped_lock lock(guard_);
      const auto oldest = std::ranges::find(entries_, server, &entry::server);
      if (oldest != entries_.end() && !oldest->session) return;
      entries_.push_back(std::move(added));
      // One server, however many tickets it sends, must not push out those of all the others.
      if (std::ranges::count(entries_, server, &entry::server) > max_per_server)
        entries_.erase(std::ranges::find(entries_, server, &entry::server));
      if (entries_.size() > max_entries) entries_.pop_front();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a full handshake will do.
    }
  }

 private:
  using session_ptr = owned<SSL_SESSION, ::SSL_SESSION_free>;

  static constexpr std::ptrdiff_t max_per_server = 16;
  static constexpr std::size_t max_entries = 256;

  struct entry {
    std::string server;
    /// Null after `stop_offering`.
    session_ptr session;
  };

  // OpenSSL spoils a connection's own session if that ends without close_notify.
  static session_ptr copy_of(SSL_SESSION* session) noexcept {
    return session_ptr(::SSL_SESSION_dup(session));
  }

  // Resuming checks no certificate, so a chain of sessions must not outlast the one that it began
  // with.
  static bool is_current(SSL_SESSION* session) noexcept {
    const X509* const peer = ::SSL_SESSION_get0_peer(session);
    const long age = std::time(nullptr) - ::SSL_SESSION_get_time(session);
    return peer != nullptr && ::X509_cmp_current_time(::X509_get0_notAfter(peer)) > 0 &&
           age < ::SSL_SESSION_get_timeout(session);
  }

  std::mutex guard_;
  /// Oldest first.
  std::deque<entry> entries_;
};

}  // namespace rondo::tls::internal
