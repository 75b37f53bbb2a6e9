// echo_load PORT SERVER-PID CONNECTIONS BYTES SECONDS [reconnect | websocket | publish]
// Keeps one message in flight on each loopback connection. With `publish`, the first sends a burst
// of WebSocket messages, and all wait for it. After a warm-up it prints the server's CPU
// nanoseconds per message received here, those messages per second, and the 99th percentile in
// nanoseconds.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "bare_ring.hpp"
#include "workload.hpp"

namespace {

using steady = std::chrono::steady_clock;
using seconds = std::chrono::duration<double>;

[[noreturn]] void fail(const char* what) {
  std::fprintf(stderr, "echo_load: %s\n", what);
  std::exit(EXIT_FAILURE);
}

/// A text frame. A client's is masked, with a key that turns each x into a y.
std::string text_frame(std::size_t bytes, bool masked) {
  std::string frame{'\x81',
                    static_cast<char>(std::min<std::size_t>(bytes, 126) | (masked ? 0x80 : 0))};
  if (bytes >= 126) frame += {static_cast<char>(bytes >> 8), static_cast<char>(bytes)};
  return frame + std::string(masked ? 4 : 0, '\1') + std::string(bytes, masked ? 'y' : 'x');
}

class load {
 public:
  load(int port, std::size_t count, std::size_t bytes, std::string mode)
      : mode_(std::move(mode)), clients_(count) {
    for (std::size_t number = 0; number < burst(); ++number) {
      message_ += is_websocket() ? text_frame(bytes, true) : std::string(bytes, 'x');
      expected_ += is_websocket() ? text_frame(bytes, false) : message_;
    }
    echoed_.resize(expected_.size());
    server_.sin_family = AF_INET;
    server_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    server_.sin_port = htons(static_cast<std::uint16_t>(port));
    for (client& each : clients_) connect(each);
    for (client& each : clients_) send(each);
  }

  /// The messages that each send holds.
  [[nodiscard]] std::size_t burst() const { return mode_ == "publish" ? 16 : 1; }

  /// Gives the time that each message took.
  std::vector<steady::duration> run_for(seconds length) {
    std::vector<steady::duration> times;
    for (const auto end = steady::now() + length; steady::now() < end;) {
      ring_.turn([&](void* owner, int result) {
        if (result != static_cast<int>(expected_.size())) fail("a message was cut short");
        auto& answered = *static_cast<client*>(owner);
        times.push_back(steady::now() - answered.sent_at);
        if (mode_ == "reconnect") connect(answered);
        if (mode_ != "publish")
          send(answered);
        else if (++answers_ % clients_.size() == 0)
          for (client& each : clients_) send(each);
      });
    }
    if (echoed_ != expected_) fail("a message came back wrong");
    return times;
  }

 private:
  struct client {
    int fd = -1;
    steady::time_point sent_at;
  };

  void connect(client& each) const {
    if (each.fd >= 0) ::close(each.fd);
    each.fd = ::socket(AF_INET, SOCK_STREAM, 0);
    const int on = 1;
    ::setsockopt(each.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (::connect(each.fd, reinterpret_cast<const sockaddr*>(&server_), sizeof server_) < 0)
      fail("could not connect");
    if (is_websocket()) upgrade(each.fd);
  }

  [[nodiscard]] bool is_websocket() const { return mode_ == "websocket" || mode_ == "publish"; }

  void upgrade(int fd) const {
    std::string text =
        std::string(mode_ == "publish" ? "GET /room" : "GET /") +
        " HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
    ::send(fd, text.data(), text.size(), 0);
    text.resize(1024);
    if (::recv(fd, text.data(), text.size(), 0) <= 0 || !text.starts_with("HTTP/1.1 101"))
      fail("no upgrade");
  }

  void send(client& each) {
    each.sent_at = steady::now();
    if (mode_ != "publish" || &each == &clients_.front()) {
      io_uring_sqe* const out = ring_.entry(&each);
      ::io_uring_prep_send(out, each.fd, message_.data(), message_.size(), MSG_WAITALL);
      out->flags |= IOSQE_CQE_SKIP_SUCCESS;
    }
    io_uring_sqe* const in = ring_.entry(&each);
    ::io_uring_prep_recv(in, each.fd, echoed_.data(), echoed_.size(), MSG_WAITALL);
    in->ioprio |= IORING_RECVSEND_POLL_FIRST;
  }

  std::string mode_;
  std::string message_;
  std::string expected_;
  std::string echoed_;
  std::vector<client> clients_;
  std::size_t answers_ = 0;
  sockaddr_in server_{};
  bare_ring ring_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 6) fail("too few arguments");
  clockid_t server_clock{};
  if (::clock_getcpuclockid(std::stoi(argv[2]), &server_clock) != 0) fail("no such server");
  const seconds length(std::stod(argv[5]));
  // A server that stops answering must not leave this waiting for ever.
  ::alarm(static_cast<unsigned>(length.count()) + 60);
  load clients(std::stoi(argv[1]), std::stoul(argv[3]), std::stoul(argv[4]),
               argc > 6 ? argv[6] : "");
  clients.run_for(length / 3);
  const double before = bench::cpu_seconds(server_clock);
  std::vector<steady::duration> times = clients.run_for(length);
  const double spent = bench::cpu_seconds(server_clock) - before;
  const auto count = static_cast<double>(times.size() * clients.burst());
  const auto p99 = times.begin() + static_cast<std::ptrdiff_t>(times.size() * 99 / 100);
  std::nth_element(times.begin(), p99, times.end());
  std::printf("%.1f %.0f %ld\n", spent * 1e9 / count, count / length.count(), p99->count());
}
