#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>

namespace rondo::http::internal {

/// The kernel reports room only once a third of a send buffer of up to 4 MB has gone, which for a
/// slow but steady reader would take longer than the write timeout. It does nothing but on TCP.
template <class Socket>
void report_room_early(Socket& socket) {
  if constexpr (requires {
                  socket.local_address().port();
                  socket.set_option(0, 0, 0);
                })
    socket.set_option(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 128 * 1024);
}

}  // namespace rondo::http::internal
