// The floor: one receive or send in flight per connection, and no library.

#include <unistd.h>

#include <array>

#include "../bare_ring.hpp"
#include "listen.hpp"

namespace {

struct connection {
  explicit connection(int descriptor) noexcept : fd(descriptor) {}

  int fd;
  std::size_t sent = 0;
  /// 0 while receiving.
  std::size_t held = 0;
  std::array<char, 65536> bytes;
};

void go_on(bare_ring& ring, connection& peer) {
  if (peer.sent < peer.held) {
    ::io_uring_prep_send(ring.entry(&peer), peer.fd, &peer.bytes[peer.sent], peer.held - peer.sent,
                         MSG_NOSIGNAL);
  } else {
    peer.sent = peer.held = 0;
    ::io_uring_prep_recv(ring.entry(&peer), peer.fd, peer.bytes.data(), peer.bytes.size(), 0);
  }
}

}  // namespace

int main() {
  const int listener = listen_on_loopback();
  bare_ring ring;
  const auto accept = [&] {
    ::io_uring_prep_accept(ring.entry(nullptr), listener, nullptr, nullptr, 0);
  };
  for (accept();;) {
    ring.turn([&](void* owner, int result) {
      auto* const peer = static_cast<connection*>(owner);
      if (peer == nullptr) {
        if (result >= 0) go_on(ring, *new connection(result));
        accept();
      } else if (result <= 0) {
        ::close(peer->fd);
        delete peer;
      } else {
        (peer->held > 0 ? peer->sent : peer->held) += static_cast<std::size_t>(result);
        go_on(ring, *peer);
      }
    });
  }
}
