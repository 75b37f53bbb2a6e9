// One shared read buffer and uv_try_write. Only a write that would block is copied and queued.
// With an argument it runs two loops, which accept from one socket.

#include <uv.h>

#include <array>
#include <csignal>
#include <string>
#include <thread>

#include "listen.hpp"

namespace {

thread_local std::array<char, 65536> shared;

struct queued_write {
  uv_write_t request;
  std::string bytes;
};

void on_read(uv_stream_t* peer, ssize_t count, const uv_buf_t* into);

void start_reading(uv_stream_t* peer) {
  const auto lend = [](uv_handle_t*, std::size_t, uv_buf_t* into) {
    *into = {shared.data(), shared.size()};
  };
  ::uv_read_start(peer, lend, on_read);
}

void close_peer(uv_stream_t* peer) {
  ::uv_close(reinterpret_cast<uv_handle_t*>(peer),
             [](uv_handle_t* closed) { delete reinterpret_cast<uv_tcp_t*>(closed); });
}

void write_later(uv_stream_t* peer, const char* bytes, std::size_t size) {
  auto* const queued = new queued_write{{}, {bytes, size}};
  const uv_buf_t piece{queued->bytes.data(), size};
  ::uv_read_stop(peer);
  ::uv_write(&queued->request, peer, &piece, 1, [](uv_write_t* request, int status) {
    status < 0 ? close_peer(request->handle) : start_reading(request->handle);
    delete reinterpret_cast<queued_write*>(request);
  });
}

void on_read(uv_stream_t* peer, ssize_t count, const uv_buf_t* into) {
  if (count < 0) close_peer(peer);
  if (count <= 0) return;
  const uv_buf_t piece{into->base, static_cast<std::size_t>(count)};
  const int written = std::max(::uv_try_write(peer, &piece, 1), 0);
  if (written < count)
    write_later(peer, piece.base + written, static_cast<std::size_t>(count - written));
}

void on_connection(uv_stream_t* listener, int /*status*/) {
  auto* const peer = new uv_tcp_t;
  ::uv_tcp_init(listener->loop, peer);
  ::uv_accept(listener, reinterpret_cast<uv_stream_t*>(peer));
  start_reading(reinterpret_cast<uv_stream_t*>(peer));
}

void serve(int socket) {
  uv_loop_t loop;
  uv_tcp_t listener;
  ::uv_loop_init(&loop);
  ::uv_tcp_init(&loop, &listener);
  ::uv_tcp_open(&listener, socket);
  ::uv_listen(reinterpret_cast<uv_stream_t*>(&listener), SOMAXCONN, on_connection);
  ::uv_run(&loop, UV_RUN_DEFAULT);
}

}  // namespace

int main(int argc, char** /*argv*/) {
  std::signal(SIGPIPE, SIG_IGN);
  const int socket = listen_on_loopback();
  if (argc > 1) std::thread(serve, socket).detach();
  serve(socket);
}
